"""The live prompt, for a terminal that can be redrawn."""
