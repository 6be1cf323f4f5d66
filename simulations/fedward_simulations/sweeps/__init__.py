"""One study, many times over: across heterogeneity, numbers of sites, models, privacy levels and seeds."""
