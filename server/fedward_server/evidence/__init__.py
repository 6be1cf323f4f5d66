"""Coordinator steps behind the report, beyond the test figures themselves."""
