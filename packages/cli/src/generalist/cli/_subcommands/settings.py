"""Subcommands for settings and keys."""

from generalist.cli._subcommands.declaration import Subcommand

SUBCOMMANDS: tuple[Subcommand, ...] = ()
