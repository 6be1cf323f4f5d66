"""Site steps behind the report."""
