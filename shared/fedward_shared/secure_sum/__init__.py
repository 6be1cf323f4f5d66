"""The one primitive: sites mask their answers so that only the total can be read."""
