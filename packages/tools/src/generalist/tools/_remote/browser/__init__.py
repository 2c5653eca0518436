"""A real browser for the model."""
