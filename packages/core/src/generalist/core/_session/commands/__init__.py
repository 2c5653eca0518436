"""Slash commands. Each returns data, so it works in every front end."""
