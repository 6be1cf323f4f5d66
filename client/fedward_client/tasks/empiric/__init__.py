"""The task `empiric-therapy`."""
