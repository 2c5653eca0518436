"""Each subcommand and flag is a promise. Adding one means adding it here; none may be removed."""

import re
from pathlib import Path

import pytest

from generalist.cli import main
from generalist.cli._subcommands import SUBCOMMANDS


def flags(capsys, command):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    usage = capsys.readouterr().out.split("\n\n")[0]
    return set(re.findall(r"\[(--[\w-]+)", usage))


def test_the_flags_are_those_that_were_promised(capsys):
    common = flags(capsys, "")
    lines = [" ".join(["generalist", *sorted(common)])]
    lines += [" ".join([name, *sorted(flags(capsys, name) - common)]) for name in SUBCOMMANDS]
    assert sorted(lines) == Path(__file__).with_name("public_flags.txt").read_text().splitlines()
