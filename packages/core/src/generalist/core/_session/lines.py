"""What a submitted line is: a prompt, a slash command or a shell command."""

import re
from typing import Literal

# A path such as /etc/hosts is not a command, because a second slash follows the first word.
_COMMAND = re.compile(r"\s*/([A-Za-z?][\w-]*)?(\s|$)")
_SHELL = re.compile(r"\s*!(?![\[!])\s*\S")


def kind_of(line: str) -> Literal["prompt", "command", "shell"]:
    """How `Session.submit` will take this line."""
    return "command" if _COMMAND.match(line) else "shell" if _SHELL.match(line) else "prompt"


def prompt_text(line: str) -> str:
    """A backslash in front lets a prompt begin like a command."""
    return line[1:] if line.startswith("\\") and kind_of(line[1:]) != "prompt" else line
