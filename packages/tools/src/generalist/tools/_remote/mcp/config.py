"""Reading and changing the profile's `mcp.json`."""

import fcntl
import json
import os
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from generalist.core import ConfigError
from generalist.core._internal import JsonObject, decode
from generalist.host.files import scratch_folder
from generalist.tools._remote.mcp.definition import ServerDefinition, check_name, read_definition
from generalist.tools._surroundings import Surroundings

_MOST_BYTES = 1 << 20


class McpConfigFile:
    """The user's own file. A project has none, or opening a folder would run its programs."""

    def __init__(self, surroundings: Surroundings) -> None:
        self.path = surroundings.profile / "mcp.json"
        self._surroundings = surroundings

    def read(self, more: Mapping[str, JsonObject]) -> tuple[list[ServerDefinition], list[str]]:
        """The servers in name order, and what is wrong with the file as a whole."""
        written_by_name: JsonObject = {}
        problems = []
        try:
            content = parse_document(self._text())
        except ConfigError as error:
            content = {}
            problems = [str(error)]
        sections = [key for key in content if key.lower() in SECTIONS]
        if content.keys() - {"$schema", "inputs"} and not sections:
            problems.append(f'{self.path} has no "servers" or "mcpServers", so nothing is used.')
        for key in sections:
            if not isinstance(section := content[key], dict):
                problems.append(f'{self.path}: "{key}" must be an object of servers by name.')
                continue
            for name in sorted(section.keys() & written_by_name.keys()):
                problems.append(f"{self.path} defines {name} twice. The first is used.")
            written_by_name = section | written_by_name
        written_by_name = {**more, **written_by_name}
        names = sorted(written_by_name, key=lambda name: (name.casefold(), name))
        return [read_definition(n, written_by_name[n], self._surroundings) for n in names], problems

    def add(self, name: str, written: JsonObject) -> None:
        def change(text: str) -> str:
            if without_server(text, name) != text:
                raise ConfigError(f"{name} is already in {self.path}. Remove it first.")
            return with_server(text, name, written)

        check_name(name)
        definition = read_definition(name, written, self._surroundings)
        if definition.problem and not definition.unset:  # A variable can be set afterwards.
            raise ConfigError(f"{name} was not added. {definition.problem}")
        self._edit(change)

    def remove(self, name: str) -> None:
        def change(text: str) -> str:
            if (changed := without_server(text, name)) == text:
                raise ConfigError(f"There is no server called {name} in {self.path}.")
            return changed

        self._edit(change)

    def _text(self) -> str:
        """The file's text, which is known to parse."""
        try:
            fits = self.path.stat().st_size <= _MOST_BYTES and self.path.is_file()
            if not fits or (text := decode(self.path.read_bytes())) is None:
                raise ValueError("it must be a text file of at most 1 MiB")
            parse_document(text)
        except FileNotFoundError:
            return ""
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise ConfigError(f"Cannot read {self.path}: {reason}.") from None
        return text

    def _edit(self, change: Callable[[str], str]) -> None:
        target = Path(os.path.realpath(self.path))
        try:
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX)  # Two commands at once must both count.
                _replace(target, change(self._text()))
            finally:
                os.close(folder)
        except OSError as error:
            raise ConfigError(f"Cannot write {self.path}: {error.strerror}.") from None


def _replace(target: Path, text: str) -> None:
    with scratch_folder(target.parent) as folder:
        draft = folder / target.name
        draft.touch(0o600)
        with draft.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


SECTIONS = ("servers", "mcpservers")
"""The keys that hold servers, in lower case."""

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[}}\]])")
_FENCE = re.compile(r"^([ \t]*+```\w*+)(?=[ \t\r]*+$)", re.MULTILINE)  # copied from a README
_OTHER_QUOTES = frozenset("'\u2018\u2019\u201c\u201d")
_SEPARATORS = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class _Member:
    key: str
    start: int
    value: int
    end: int


def parse_document(text: str) -> dict[str, Any]:
    """Raises `ValueError` unless the text is an object, or empty."""
    plain = _plain(text)
    try:
        document = json.loads(plain) if plain.strip() else {}
    except json.JSONDecodeError as error:
        hint = (
            'use straight quotes (")' if plain[error.pos :][:1] in _OTHER_QUOTES else "correct it"
        )
        raise ValueError(f"it is not valid JSON ({error}), so {hint} there") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(document, dict):
        raise ValueError('it must be an object, as in {"servers": {}}')
    return document


def with_server(text: str, name: str, definition: object) -> str:
    """The text with one more server, and nothing else changed."""
    if not _plain(text).strip():
        text += "\n{}\n" if text else "{}\n"
    if section := next(_sections(text), None):
        return _appended(text, section.value, name, definition, depth=2)
    return _appended(text, _plain(text).index("{"), "servers", {name: definition}, depth=1)


def without_server(text: str, name: str) -> str:
    """The text less every server of this name, and nothing else changed."""
    for section in _sections(text):
        members, _ = _members(text, section.value)
        for index, member in enumerate(members):
            if member.key == name:
                before = members[index - 1] if index else None
                return without_server(_removed(text, member, before), name)
    return text


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Spaces in place of what is matched, so that every position still holds."""
    return pattern.sub(lambda found: re.sub(".", " ", found[1]) if found[1] else found[0], text)


def _plain(text: str) -> str:
    return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, _blanked(_FENCE, text)))


def _sections(text: str) -> Iterator[_Member]:
    if (start := _plain(text).find("{")) >= 0:
        for member in _members(text, start)[0]:
            if member.key.lower() in SECTIONS and text[member.value] == "{":
                yield member


def _members(text: str, opening: int) -> tuple[list[_Member], int]:
    """The members of the object at `opening`, and the place of its closing brace."""
    plain = _plain(text)
    read = json.JSONDecoder().raw_decode
    members = []
    end = opening + 1
    while plain[start := _next_token(plain, end)] != "}":
        key, end = read(plain, start)
        _, end = read(plain, value := _next_token(plain, end))
        members.append(_Member(key, start, value, end))
    return members, start


def _next_token(plain: str, start: int) -> int:
    skipped = _SEPARATORS.match(plain, start)
    return skipped.end() if skipped else start


def _comma_after(text: str, member: _Member) -> int | None:
    rest = _blanked(_COMMENT, text)[member.end :].lstrip()
    return len(text) - len(rest) if rest.startswith(",") else None


def _appended(text: str, opening: int, key: str, value: object, depth: int) -> str:
    members, closing = _members(text, opening)
    head = text[:closing].rstrip()
    tail = text[len(head) :]
    member = f"{json.dumps(key)}: {json.dumps(value, indent=2)}"
    lines = "\n" + textwrap.indent(member, "  " * depth)
    if members and _comma_after(text, members[-1]) is not None:
        lines += ","  # The user likes trailing commas.
    elif members:
        head = f"{head[: members[-1].end]},{head[members[-1].end :]}"
    if not tail.lstrip(" \t").startswith(("\r", "\n")):
        lines += "\n" + "  " * (depth - 1)
    return head + (lines.replace("\n", "\r\n") if "\r\n" in text else lines) + tail


def _removed(text: str, member: _Member, before: _Member | None) -> str:
    head = text[: member.start]
    tail = text[member.end :]
    if (comma := _comma_after(text, member)) is not None:
        tail = text[member.end : comma] + text[comma + 1 :]
    elif before and (comma := _comma_after(text, before)) is not None:
        head = head[:comma] + head[comma + 1 :]
    line_is_empty = tail.lstrip(" \t").startswith(("\r", "\n"))
    return (head.rstrip() if line_is_empty else head) + tail
