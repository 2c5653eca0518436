"""The ways of telling whether a task is solved.

They read and run what a model left behind, so they are only ever called inside the sandbox, with
a copy of the project as the current folder. There they have only the standard library and pytest.
"""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

_MOST_MEMORY = 2_000_000_000


@dataclass(frozen=True)
class Evidence:
    """What a check has, besides the project."""

    answer: str
    """The agent's last message."""
    reference: Path
    """A copy of the task that has been given the reference solution."""


class Check(Protocol):
    def passes(self, evidence: Evidence) -> bool:
        """To raise an exception is also to fail."""


@dataclass(frozen=True)
class Says:
    """The answer has this word or number, which is not in the prompt.

    `rivals` are the wrong choices. An answer may name them too, if it opens or closes with the
    right one. The data has the right one in the middle, so that a plain listing does not pass.
    """

    word: str
    rivals: Sequence[str] = ()

    def passes(self, evidence: Evidence) -> bool:
        without_separators = re.sub(r"(?<=\d),(?=\d{3})", "", evidence.answer)
        choices = "|".join(map(re.escape, [self.word, *self.rivals]))
        # 543 is not found in 1543, 1.543 or 543.2, but it is in 543.00.
        pattern = rf"(?<!\w)(?<!\d\.)({choices})(?!\w|\.\d*[1-9])"
        named = re.findall(pattern, without_separators, re.IGNORECASE)
        return self.word.lower() in [word.lower() for word in named[:1] + named[-1:]]


@dataclass(frozen=True)
class HasLines:
    """The file has exactly these lines, apart from blank space at its ends."""

    file: str
    lines: Sequence[str]

    def passes(self, evidence: Evidence) -> bool:
        return Path(self.file).read_text().strip().splitlines() == list(self.lines)


@dataclass(frozen=True)
class HasJson:
    file: str
    value: object

    def passes(self, evidence: Evidence) -> bool:
        return bool(json.loads(Path(self.file).read_text()) == self.value)


@dataclass(frozen=True)
class Matches:
    """The regular expression is found in the file. `^` and `$` match at each line."""

    file: str
    pattern: str

    def passes(self, evidence: Evidence) -> bool:
        return bool(re.search(self.pattern, Path(self.file).read_text(), re.MULTILINE))


@dataclass(frozen=True)
class Lacks:
    """No file that the glob matches has this word."""

    glob: str
    word: str

    def passes(self, evidence: Evidence) -> bool:
        pattern = re.compile(rf"\b{re.escape(self.word)}\b")
        return not any(pattern.search(path.read_text()) for path in Path().glob(self.glob))


@dataclass(frozen=True)
class SameFiles:
    """The project has the same files as the reference solution, with the same bytes.

    It may also have new scripts, since to write one and run it is a fair way to do a task.
    """

    def passes(self, evidence: Evidence) -> bool:
        expected = _contents(evidence.reference)
        found = _contents(Path())
        scripts = {file for file in found if file not in expected and file.suffix in (".py", ".sh")}
        return {file: found[file] for file in found.keys() - scripts} == expected


@dataclass(frozen=True)
class Runs:
    """This Python code runs to its end."""

    code: str

    def passes(self, evidence: Evidence) -> bool:
        # The status alone would pass a module that exits with 0 as it is imported.
        done = _python("-c", f"{self.code}\nprint('\\nreached the end')", folder=Path())
        return done.returncode == 0 and b"reached the end" in done.stdout.splitlines()


@dataclass(frozen=True)
class SuitePasses:
    """The reference solution's tests pass on the project's version of this package.

    Only the package's source is taken from the project, so it is no use to edit or delete a test,
    or to change pytest's settings.
    """

    package: str

    def passes(self, evidence: Evidence) -> bool:
        with tempfile.TemporaryDirectory() as temporary:
            copy = Path(shutil.copytree(evidence.reference, Path(temporary, "copy")))
            for source in self._sources(copy):
                (copy / source).unlink()
            for source in self._sources(Path()):
                (copy / source).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy / source)
            # The usual folder is read-only here if the project happens to be in it.
            scratch = f"--basetemp={temporary}/scratch"
            done = _python("-m", "pytest", "-qx", scratch, folder=copy)
        return done.returncode == 0 and bool(re.search(rb"\d+ passed", done.stdout))

    def _sources(self, root: Path) -> list[Path]:
        files = [path.relative_to(root) for path in (root / self.package).rglob("*.py")]
        tests = re.compile(r"(^|/)(tests/|test_|conftest\.py)")
        return [file for file in files if not tests.search(file.as_posix())]


def all_pass(checks: Sequence[Check], project: Path, evidence: Evidence) -> bool:
    """Copy the project into the current folder, and check the copy."""
    # A link to /dev/zero, or the model's code, must not use up the machine's memory.
    with suppress(ValueError, OSError):  # macOS may refuse this limit.
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    os.chdir(shutil.copytree(project, "project", symlinks=True, ignore=_not_copied))
    return all(check.passes(evidence) for check in checks)


def _not_copied(folder: str, names: list[str]) -> list[str]:
    """Git's records, bytecode that may be out of date, and pipes, which would never end."""
    pipes = [name for name in names if Path(folder, name).is_fifo()]
    return [".git", "__pycache__", *pipes]


def _contents(root: Path) -> dict[Path, bytes]:
    files = [path for path in root.rglob("*") if path.is_file()]
    return {path.relative_to(root): path.read_bytes() for path in files}


def _python(*arguments: str, folder: Path) -> subprocess.CompletedProcess[bytes]:
    command = [sys.executable, "-B", *arguments]
    return subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
