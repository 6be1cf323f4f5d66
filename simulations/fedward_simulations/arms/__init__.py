"""What a federation is compared with. These see records or single sites' trees, so only a simulation has them."""
