"""What the model reads of skills: the index, and one skill's instructions and files."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from generalist.core import ConfigError, ToolError
from generalist.core._internal import one_line
from generalist.tools._custom.skills.catalogue import Catalogue, Entry
from generalist.tools._custom.skills.placeholders import fill
from generalist.tools._custom.skills.reading import Skill
from generalist.tools._custom.skills.text import read_text, real

_SMALL_WINDOW = 16_384
_LEAST_BYTES = 600
_MOST_BYTES = 16_000
_WIDTHS = (400, 200, 100)
_MOST_FILES = 50
_HEADING = "Skills. If one fits the task, first read it with the tool skill(name), and follow it:"


def index(catalogue: Catalogue, window: int) -> str:
    """A line a skill, in about 2% of the window. Descriptions shrink before any is left out."""
    skills = [
        entry.skill
        for entry in catalogue.entries.values()
        # Small models take the bundled skills for things that they have been asked to do.
        if not entry.skill.user_only and (window > _SMALL_WINDOW or entry.origin != "bundled")
    ]
    room = min(max(window // 12, _LEAST_BYTES), _MOST_BYTES)
    for width in _WIDTHS:
        lines = list(_lines(skills, width, room))
        if len(lines) == len(skills):
            break
    else:
        lines.append(f'And {len(skills) - len(lines):,} more: skill(query="words") finds them.')
    return "\n".join([_HEADING, *lines]) if lines else ""


def instructions(skill: Skill, arguments: str) -> str:
    """The body with its placeholders filled in, and how to reach the skill's other files."""
    folder = skill.path.parent
    text = fill(skill.body, folder, arguments)
    files = list(islice(_files(skill), _MOST_FILES + 1))
    if not files:
        return f"{text}\n\n(This skill's folder is {folder}.)"
    listing = ", ".join(files[:_MOST_FILES]) + ", and more" * (len(files) > _MOST_FILES)
    return (
        f"{text}\n\n(This skill's folder is {folder}, and its relative paths start there. "
        f'Read a file with skill("{skill.name}", file="PATH"), and run a script by its full path. '
        f"It has: {listing}.)"
    )


def read_inside(entry: Entry, file: str, is_hidden: Callable[[Path], bool]) -> str:
    """One of a skill's files. Nobody is asked, so nothing else may be reached this way."""
    folder = real(entry.skill.path.parent)
    path = folder.parent if "\0" in file else real(folder / file)
    if (
        not path.is_relative_to(folder)
        or any(part.startswith(".") for part in path.relative_to(folder).parts)
        or (entry.origin == "project" and is_hidden(path))
    ):
        raise ToolError(f"{one_line(file, 200)} is hidden, or is outside the skill's folder.")
    if not os.path.isfile(path):  # noqa: PTH113
        files = ", ".join(islice(_files(entry.skill), _MOST_FILES)) or "none"
        raise ToolError(f"The skill has no file {one_line(file, 200)}. Its files: {files}.")
    try:
        return read_text(path)
    except ConfigError as error:
        raise ToolError(str(error)) from None


def _lines(skills: list[Skill], width: int, room: int) -> Iterator[str]:
    for skill in skills:
        line = f"- {skill.name}: {one_line(skill.description, width)}"
        if (room := room - len(line.encode()) - 1) < 0:
            return
        yield line


def _files(skill: Skill) -> Iterator[str]:
    for parent, folders, files in os.walk(skill.path.parent):
        folders[:] = sorted(f for f in folders if not f.startswith((".", "__", "node_modules")))
        for name in sorted(files):
            if not name.startswith(".") and (path := Path(parent, name)) != skill.path:
                yield one_line(str(path.relative_to(skill.path.parent)), 200)
