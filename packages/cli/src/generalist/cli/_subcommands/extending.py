"""Subcommands for hooks and plugins."""

from generalist.cli._subcommands.declaration import Subcommand

SUBCOMMANDS: tuple[Subcommand, ...] = ()
