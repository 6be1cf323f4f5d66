"""Patient-level differential privacy: what both sides agree on."""
