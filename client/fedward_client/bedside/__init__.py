"""What a hospital makes for its own eyes: the worklist, and its own report."""
