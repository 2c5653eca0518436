"""Subcommands for checking and keeping a profile."""

from generalist.cli._subcommands.declaration import Subcommand

SUBCOMMANDS: tuple[Subcommand, ...] = ()
