"""Showing and changing settings and keys."""
