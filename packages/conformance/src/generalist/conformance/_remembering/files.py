"""What is really on disk, read without any of the archive's code."""

import json
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

TOPIC = "walrus"
"""A word that every numbered prompt has."""

_DATABASE = "memory/scoped-episodes.sqlite3"
_WORDS = "CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, postings, row)"


def mark(number: int) -> str:
    """A word by which one turn is known, wherever its text turns up."""
    return f"mark{number}q"


def marks(text: str) -> frozenset[int]:
    return frozenset(map(int, re.findall(r"mark(\d+)q", text)))


class StoredEpisode(NamedTuple):
    scope: str
    id: str
    prompt: str
    answer: str
    outcome: str


@dataclass(frozen=True, slots=True)
class DatabaseContents:
    """What is committed, in all scopes together."""

    rows: tuple[StoredEpisode, ...] = ()
    index: frozenset[int] = frozenset()
    count: int = 0
    capturing: bool = False


def database(profile: Path) -> DatabaseContents:
    path = profile / _DATABASE
    if not path.exists():
        return DatabaseContents()
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        run = connection.execute
        if run("PRAGMA user_version").fetchone() == (0,):
            return DatabaseContents()
        run("PRAGMA temp_store = MEMORY")
        run(_WORDS)
        rows = run("SELECT scope, id, prompt, answer, outcome FROM episodes ORDER BY number")
        words = " ".join(word for (word,) in run("SELECT term FROM words"))
        count, capturing = run("SELECT total(episodes), max(capturing) FROM scopes").fetchone()
        return DatabaseContents(
            tuple(map(StoredEpisode._make, rows)), marks(words), int(count), bool(capturing)
        )


def marks_in_bytes(profile: Path) -> frozenset[int]:
    """Those in free pages and in the write-ahead log too."""
    return marks("".join(file.read_bytes().decode("latin-1") for file in _durable(profile)))


def copy_as_left(profile: Path, copy: Path) -> None:
    """Give `copy` the database that would be left if the process were killed now."""
    for file in _durable(profile):
        (copy / "memory").mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy / "memory")


def conversations(profile: Path) -> Iterator[tuple[str, str, int]]:
    """The scope and id of each conversation or save, with each mark that the user typed in it."""
    scopes = profile / "history" / "scopes"
    for file in sorted(scopes.rglob("*.jsonl")):
        for entry in map(json.loads, file.read_bytes().split(b"\n")[:-1]):
            if entry.get("author") == "user":
                for number in marks(entry["text"]):
                    yield file.relative_to(scopes).parts[0], file.stem, number


def _durable(profile: Path) -> list[Path]:
    return [file for end in ("", "-wal") if (file := profile / (_DATABASE + end)).exists()]
