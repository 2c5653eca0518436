"""Conversing without redrawing: from a pipe, or on a terminal that only prints."""
