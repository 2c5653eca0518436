"""The files that hold secrets: finding them, reading them, and keeping masks out of them."""
