"""From a site's records to the feature matrix: one code path for training and for prediction."""
