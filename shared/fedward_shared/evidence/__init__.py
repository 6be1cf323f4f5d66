"""What the report asks of the study, and of the sites."""
