"""Checking the real code against the models in `specs/`."""
