"""The user's own commands and functions, run at points in a session's life."""
