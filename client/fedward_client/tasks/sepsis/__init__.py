"""The task `sepsis-warning`."""
