"""Subcommands for memory."""

from generalist.cli._subcommands.declaration import Subcommand

SUBCOMMANDS: tuple[Subcommand, ...] = ()
