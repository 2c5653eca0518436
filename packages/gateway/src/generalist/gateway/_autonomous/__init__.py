"""Working through a to-do list with nobody watching, on a branch of its own."""
