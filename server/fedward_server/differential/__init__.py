"""Patient-level differential privacy: a study from noised, charged sums alone."""
