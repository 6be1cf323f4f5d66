"""What a run gives away, measured where the truth is known."""
