"""Subcommands for trust, SOPs and postures."""

from generalist.cli._subcommands.declaration import Subcommand

SUBCOMMANDS: tuple[Subcommand, ...] = ()
