"""Subcommands for hooks and plugins."""
