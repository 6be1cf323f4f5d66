"""The task `antibiotic-review`."""
