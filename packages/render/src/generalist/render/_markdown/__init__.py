"""Markdown, laid out a source line at a time."""
