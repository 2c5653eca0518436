"""Reaching a model server, and saying what went wrong."""
