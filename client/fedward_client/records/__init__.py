"""From a hospital's export to records."""
