"""Patient-level differential privacy: clipping, noise and the account at a site."""
