"""The only code that sees a record."""
