"""The coordinator, which sees only totals."""
