"""The coordinator of a real federation: its authority, its line to the sites, and runs that can be resumed."""
