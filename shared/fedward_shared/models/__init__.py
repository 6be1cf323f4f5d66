"""What every kind of model has: options, a trained form, and a folder."""
