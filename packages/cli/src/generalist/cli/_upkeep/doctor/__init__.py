"""Finding what is missing or wrong, and saying how to put it right."""
