"""The tasks whose cases are cultures: `bloodstream-infection` and `susceptibility`."""
