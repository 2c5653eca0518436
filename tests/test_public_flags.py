"""Each subcommand and flag is a promise. Adding one means adding it here; none may be removed."""

import re
from pathlib import Path

import click

from generalist.cli import main
from generalist.cli._commands.root import PROGRAMS


def command_names(group, prefix=""):
    context = click.Context(group)
    if prefix and group.default and not group.default.name:
        yield prefix.strip()
    for name in group.list_commands(context):
        inner = group.get_command(context, name)
        if isinstance(inner, click.Group):
            yield from command_names(inner, f"{prefix}{name} ")
        else:
            yield prefix + name


def flags(capsys, command):
    """The longest spelling of each flag that the help lists."""
    assert main([*command.split(), "--help"]) == 0
    listed = re.findall(r"^  (?:-\w, )?((?:--\w[\w-]*(?:, )?)+)", capsys.readouterr().out, re.M)
    return {max(spellings.split(", "), key=len) for spellings in listed} - {"--help"}


def test_the_flags_are_those_that_were_promised(capsys):
    common = flags(capsys, "")
    lines = [" ".join(["generalist", *sorted(common)])]
    for name in command_names(PROGRAMS["generalist"]):
        lines.append(" ".join([name, *sorted(flags(capsys, name) - common)]))
    assert sorted(lines) == Path(__file__).with_name("public_flags.txt").read_text().splitlines()
