"""Memory as files: our own export, and the Markdown notes that other agents keep."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from generalist.archive import _disk
from generalist.archive._memory.episode import Episode, id_for
from generalist.core import ConfigError, StorageError
from generalist.host.files import NotText, user_text

_FORMAT = "generalist-memory"
_VERSION = 1
_MOST_BYTES = 1 << 30
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(?:[\w-]+:.*\n|[ \t]+.*\n|- .*\n)+---[ \t]*\n")
_NO_LIST = 1 << 30
_HEADING = re.compile(r" {0,3}#{1,6}\s+(.*)")
_BULLET = re.compile(r"( *)(?:[-*+•]|\d{1,3}[.)])\s+")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_RULE = re.compile(r"§|[-*_=]{3,}")


class _Exported(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: str = Field(pattern=r"^[\w.:-]{1,64}$")
    created: AwareDatetime = Field(
        ge=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9999, 1, 1, tzinfo=UTC)
    )
    prompt: str
    answer: str = ""
    tools: tuple[tuple[str, str], ...] = ()
    outcome: str = "done"
    source: str = ""


def export(scope_label: str, episodes: Sequence[Episode]) -> str:
    listed = [
        asdict(each) | {"created": datetime.fromtimestamp(each.created, UTC).isoformat()}
        for each in episodes
    ]
    document = {"format": _FORMAT, "version": _VERSION, "scope": scope_label, "episodes": listed}
    return json.dumps(document, indent=1) + "\n"


def write(path: Path, text: str) -> None:
    """Make a private file, whole, and never in place of another."""
    with _disk.explained("write", path):
        try:
            _disk.release(_disk.publish(path, text.encode()))
        except FileExistsError:
            raise StorageError(f"{path} already exists. Choose another name.") from None


def read(path: Path) -> list[Episode]:
    """The episodes of an export, or one for each note in Markdown. Raises `ConfigError`."""
    try:
        with path.open("rb") as file:
            stat = path.stat()
            if stat.st_size > _MOST_BYTES:
                raise _unfit(path, "is over 1 GiB")
            text = user_text(file.read(_MOST_BYTES))
    except OSError as error:
        raise _unfit(path, f"cannot be read: {error.strerror}") from None
    except NotText:
        raise _unfit(path, "is not text: it has NUL bytes") from None
    if path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
        return _exported(path, text)
    return [
        Episode(note, created=stat.st_mtime, outcome="imported", source=path.name, id=_id(note))
        for note in _notes(text)
    ]


def _exported(path: Path, text: str) -> list[Episode]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _unfit(path, f"is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise _unfit(path, f'lacks "format": "{_FORMAT}"')
    version = document.get("version")
    listed = document.get("episodes")
    if isinstance(version, int) and version > _VERSION:
        raise ConfigError(f"{path} was exported by a newer generalist. Upgrade to import it.")
    if version != _VERSION or not isinstance(listed, list):
        raise _unfit(path, 'lacks a valid "version" or its list of "episodes"')
    return [_episode(path, number, each) for number, each in enumerate(listed, 1)]


def _episode(path: Path, number: int, value: object) -> Episode:
    try:
        found = _Exported.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[0]
        place = " ".join(map(str, ["episode", number, *problem["loc"]]))
        raise _unfit(path, f"has a fault at {place}: {problem['msg']}") from None
    episode = Episode(**found.model_dump(exclude={"created"}))
    return replace(episode, created=found.created.timestamp())


def _notes(text: str) -> Iterator[str]:
    """Each list item, paragraph or `§` entry, after the headings that it stands under."""
    text = _FRONT_MATTER.sub("", text.rstrip("\x1a"))
    headings: dict[int, str] = {}
    for block in _blocks(text.expandtabs(4).split("\n")):
        if title := _HEADING.fullmatch(block):
            level = len(block) - len(block.lstrip("#"))
            headings = {above: name for above, name in headings.items() if above < level}
            headings[level] = title[1].strip("#: ")
        elif block:
            yield ": ".join(filter(None, [*headings.values(), block]))


def _blocks(lines: Sequence[str]) -> Iterator[str]:
    block: list[str] = []
    fenced = False
    depth = _NO_LIST
    for line in map(str.rstrip, lines):
        is_fence = line.lstrip().startswith(("```", "~~~"))
        if is_fence:
            fenced = not fenced
        bullet = _BULLET.match(line)
        if fenced or is_fence:
            block.append(line)
        elif len(block) == 1 and depth == _NO_LIST and _UNDERLINE.fullmatch(line):
            level = "#" if "=" in line else "##"
            yield f"{level} {block.pop()}"
        elif not line or _RULE.fullmatch(line.strip()) or _HEADING.match(line):
            yield "\n".join(block).strip()
            yield line.strip() if _HEADING.match(line) else ""
            block = []
            depth = _NO_LIST
        elif bullet and len(bullet[1]) <= depth:  # A deeper item belongs to the one above it.
            yield "\n".join(block).strip()
            block = [line[bullet.end() :]]
            depth = len(bullet[1])
        else:
            block.append(line)
    yield "\n".join(block).strip()


def _id(note: str) -> str:
    return id_for(*unicodedata.normalize("NFC", note).split())


def _unfit(path: Path, problem: str) -> ConfigError:
    return ConfigError(
        f"{path} {problem}. Nothing of it was imported. Give a file that "
        "`generalist memory export` wrote, or notes in Markdown such as MEMORY.md."
    )
