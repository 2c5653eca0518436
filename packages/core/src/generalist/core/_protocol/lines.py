"""What a submitted line is: a prompt, a slash command or a shell command."""

from typing import Literal

from generalist.core._lazy import lazy_regex

# A path such as /etc/hosts is not a command, because a second slash follows the first word.
_COMMAND = lazy_regex(r"\s*/([A-Za-z?][\w-]*(:[\w-]+)*)?(\s|$)")
_SHELL = lazy_regex(r"\s*!(?![\[!])\s*\S")


def kind_of(line: str) -> Literal["prompt", "command", "shell"]:
    """How `Session.submit` will take this line."""
    return "command" if _COMMAND.match(line) else "shell" if _SHELL.match(line) else "prompt"


def prompt_text(line: str) -> str:
    """A backslash in front lets a prompt begin like a command."""
    return line[1:] if line.startswith("\\") and _needs_backslash(line) else line


def as_prompt(text: str) -> str:
    """The line that sends exactly this text to the model, whatever it begins with."""
    return f"\\{text}" if _needs_backslash(text) else text


def as_edit_of(line: str, edited: str) -> str:
    """An edit that may have been pasted. It is a command only if it was that kind before."""
    return edited if kind_of(edited) in ("prompt", kind_of(line)) else as_prompt(edited)


def _needs_backslash(text: str) -> bool:
    return kind_of(text.lstrip("\\")) != "prompt"
