"""The commands, by the user they serve. Each is a thin call into the Python API."""
