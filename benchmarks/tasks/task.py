"""A task, and the ways of checking one."""

import re
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

Check: TypeAlias = Callable[[Path, str], bool]
"""Gets the project's folder and the answer. To raise `OSError` or `ValueError` is to fail."""


@dataclass(frozen=True)
class Task:
    name: str
    prompt: str
    files: Mapping[str, str]
    check: Check

    def set_up(self, folder: Path) -> None:
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def is_solved(self, folder: Path, answer: str) -> bool:
        try:
            return self.check(folder, answer)
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return False


def says(word: str) -> Check:
    """No prompt holds its own answer, and none can be guessed."""
    pattern = re.compile(rf"(?<![\w.]){re.escape(word)}(?!\w|\.\d*[1-9])", re.IGNORECASE)
    return lambda folder, answer: bool(pattern.search(re.sub(r"(?<=\d),(?=\d{3})", "", answer)))


def holds(name: str, *lines: str) -> Check:
    return lambda folder, answer: (folder / name).read_text().strip().splitlines() == [*lines]


def has_only(*names: str) -> Check:
    def check(folder: Path, answer: str) -> bool:
        found = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
        return found == set(names)

    return check


def passes(code: str) -> Check:
    """This runs the model's code, outside the sandbox."""

    def check(folder: Path, answer: str) -> bool:
        command = [sys.executable, "-B", "-c", code]
        done = subprocess.run(command, cwd=folder, env={}, capture_output=True, timeout=20)
        return done.returncode == 0

    return check
