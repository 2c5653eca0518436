"""What the model reads of skills: the index, and one skill's text and files, page by page."""

import io
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from generalist.core import ConfigError, ToolError
from generalist.core._internal import one_line
from generalist.host.paths import real
from generalist.tools._custom.instruction_files import read_text
from generalist.tools._custom.skills.catalogue import ListedSkill, SkillCatalogue
from generalist.tools._custom.skills.reading import Skill

_SMALL_WINDOW = 16_384
_LEAST_BYTES = 600
_MOST_BYTES = 16_000
_WIDTHS = (400, 200, 100)
_MOST_FILES = 50
_HEADING = "Skills. If one fits the task, first read it with the tool skill(name), and follow it:"

FOLDER_PLACEHOLDER = re.compile(r"\$\{(?:CLAUDE_)?SKILL_DIR\}|\{baseDir\}")

_PLACEHOLDER = re.compile(
    rf"(?P<folder>{FOLDER_PLACEHOLDER.pattern})"
    r"|\$ARGUMENTS(?:\[(?P<index>\d{1,3})\]|\b)"
    r"|(?<![\\$])\$(?P<short>\d{1,2})(?!\w|[.,]\d)"
)
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_CODE = re.compile(
    r"^[ \t>]*(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+).*?(?:\n[ \t>]*(?P=fence)[`~]*[ \t]*$|\Z)"
    r"|(?<!`)(?P<ticks>`{1,3})(?!`)[^\n]*?(?<!`)(?P=ticks)(?!`)",
    re.MULTILINE | re.DOTALL,
)

# A page leaves this much of a result to its last line, and to what else a script prints.
_PAGE_MARGIN = 300


def index(catalogue: SkillCatalogue, window: int) -> str:
    """The system prompt's list of skills: a line for each, in about 2% of the window.

    Descriptions are shortened before any skill is left out.
    """
    offered = [listed for listed in catalogue.listed.values() if not listed.skill.user_only]
    if window <= _SMALL_WINDOW:
        # Small models take the bundled skills for things that they have been asked to do.
        offered = [listed for listed in offered if listed.origin != "bundled"]
    skills = [listed.skill for listed in offered]
    room = min(max(window // 12, _LEAST_BYTES), _MOST_BYTES)
    for width in _WIDTHS:
        lines = list(_index_lines(skills, width, room))
        if len(lines) == len(skills):
            break
    else:
        lines.append(f'And {len(skills) - len(lines):,} more: skill(query="words") finds them.')
    return "\n".join([_HEADING, *lines]) if lines else ""


def instructions(skill: Skill, arguments: str) -> str:
    """The body with its placeholders filled in, and how to reach the skill's other files."""
    folder = skill.path.parent
    text = _fill_placeholders(skill.body, folder, arguments)
    files = list(islice(_other_files(skill), _MOST_FILES + 1))
    if not files:
        return f"{text}\n\n(This skill's folder is {folder}.)"
    listing = ", ".join(files[:_MOST_FILES])
    if len(files) > _MOST_FILES:
        listing += ", and more"
    return (
        f"{text}\n\n(This skill's folder is {folder}, and its relative paths start there. "
        f'Read a file with skill("{skill.name}", file="PATH"), and run a script by its full path. '
        f"It has: {listing}.)"
    )


def read_inside(listed: ListedSkill, file: str, is_hidden: Callable[[Path], bool]) -> str:
    """The text of one of a skill's files.

    The `skill` tool needs no permission, so it must reach nothing outside the skill's folder.
    """
    folder = real(listed.skill.path.parent)
    # No path can hold a NUL. The parent stands in for such a name, so that it is refused below.
    path = folder.parent if "\0" in file else real(folder / file)
    if (
        not path.is_relative_to(folder)
        or any(part.startswith(".") for part in path.relative_to(folder).parts)
        or (listed.origin == "project" and is_hidden(path))
    ):
        raise ToolError(f"{one_line(file, 200)} is hidden, or is outside the skill's folder.")
    if not os.path.isfile(path):  # noqa: PTH113
        files = ", ".join(islice(_other_files(listed.skill), _MOST_FILES)) or "none"
        raise ToolError(f"The skill has no file {one_line(file, 200)}. Its files: {files}.")
    try:
        return read_text(path)
    except ConfigError as error:
        raise ToolError(str(error)) from None


def _index_lines(skills: list[Skill], width: int, room: int) -> Iterator[str]:
    for skill in skills:
        line = f"- {skill.name}: {one_line(skill.description, width)}"
        room -= len(line.encode()) + 1
        if room < 0:
            return
        yield line


def _other_files(skill: Skill) -> Iterator[str]:
    for parent, folders, files in os.walk(skill.path.parent):
        folders[:] = sorted(f for f in folders if not f.startswith((".", "__", "node_modules")))
        for name in sorted(files):
            path = Path(parent, name)
            if not name.startswith(".") and path != skill.path:
                yield one_line(str(path.relative_to(skill.path.parent)), 200)


def _fill_placeholders(body: str, folder: Path, arguments: str) -> str:
    """Put the skill's folder and its arguments in place of their placeholders.

    In code, and past the last argument, `$1` is left alone: it is the shell's, or a price.
    """
    words = ["".join(groups) for groups in _WORD.findall(arguments)]

    def filled(is_code: bool, match: re.Match[str]) -> str:
        if match["folder"]:
            return str(folder)
        if match["short"]:
            position = int(match["short"])
            return match[0] if is_code or position >= len(words) else words[position]
        if match["index"]:
            if not words:
                return match[0]
            position = int(match["index"])
            return words[position] if position < len(words) else ""
        return arguments

    pieces = _prose_and_code(body)
    return "".join(_PLACEHOLDER.sub(partial(filled, is_code), text) for text, is_code in pieces)


def _prose_and_code(body: str) -> Iterator[tuple[str, bool]]:
    """Prose and code by turns, each with whether it is code."""
    end = 0
    for code in _CODE.finditer(body):
        yield body[end : code.start()], False
        yield code[0], True
        end = code.end()
    yield body[end:], False


def page(text: str, offset: int, limit: int) -> str:
    """The lines from number `offset` that fit in `limit` characters, and how to read on."""
    lines = _lines(text)
    if offset > len(lines):
        raise ToolError(f"offset is {offset}, but the text has only {len(lines)} lines.")
    start = offset - 1
    count = max(_count_fitting(lines[start:], limit - _PAGE_MARGIN), 1)
    last = start + count
    shown = "".join(lines[start:last])
    if last == len(lines):
        return shown
    return (
        f"{shown}[These are lines {offset}-{last} of {len(lines)}. "
        f"To read on, make the same call with offset={last + 1}.]"
    )


def how_to_read_on(text: str, limit: int) -> str:
    """Tell the model how to read the rest of a `text` that is too long for one result.

    Its script got the whole text, but printing that shows only the start and the end.
    """
    lines = _lines(text)
    # Nearly half of a result goes to the start, so this much of it is sure to have been seen.
    offset = _count_fitting(lines, limit // 2 - _PAGE_MARGIN) + 1
    return (
        f"This skill's text has {len(lines)} lines, too many to see at once. Before you follow "
        f"it, read on: print the same call to tools.skill with offset={offset}."
    )


def _lines(text: str) -> list[str]:
    return io.StringIO(text).readlines()


def _count_fitting(lines: list[str], room: int) -> int:
    for count, line in enumerate(lines):
        room -= len(line)
        if room < 0:
            return count
    return len(lines)
