"""The facts that a model would otherwise spend its first rounds on."""

import os
import re
import shutil
import sys
from collections import deque
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path

from generalist.host.files import read_start
from generalist.tools._builtin.files.ignoring import IgnoreRules, is_ignored, rules_above, rules_in
from generalist.tools._builtin.watching.index import NEVER_MENTIONED
from generalist.tools._builtin.workspace.reports import quoted, relative, some_of

_MOST_FOLDERS = 60
_MOST_IN_FOLDER = 2_000
_MOST_CHANGED_FILES = 10
_ACTIVE = ("VIRTUAL_ENV", "CONDA_PREFIX")


def list_files(cwd: Path, room: int, is_hidden: Callable[[Path], bool]) -> str:
    """Paths in about `room` characters, shallow ones first. A folder is opened whole or not at all.

    Ignored folders and dot folders stay closed.
    """
    top, rules = _entries(cwd, cwd, rules_above(cwd, cwd), is_hidden)
    listed: list[str] = []
    for name in top:
        room -= len(quoted(name)) + 2
        if room < 0:
            return some_of(top, len(listed))
        listed.append(name)
    # On macOS, looking into the folders of a home directory sets off privacy prompts.
    closed = deque((name, rules) for name in top if cwd != Path("~").expanduser())
    opened = 0
    while closed and opened < _MOST_FOLDERS:
        name, outer = closed.popleft()
        if not _may_open(cwd, name, outer):
            continue
        opened += 1
        inner, rules = _entries(cwd, cwd / name, outer, is_hidden)
        size = sum(len(quoted(each)) + 2 for each in inner)
        if inner and size <= room:
            room -= size
            listed.remove(name)
            listed += inner
            closed += ((each, rules) for each in inner)
    return some_of(sorted(listed), len(listed)) or "none"


def _may_open(cwd: Path, name: str, rules: IgnoreRules) -> bool:
    folder = cwd / name
    return (
        name.endswith("/")
        and not folder.name.startswith(".")
        and folder.name != "node_modules"
        and not is_ignored(rules, str(folder), is_folder=True)
        and not os.path.lexists(folder / "pyvenv.cfg")
    )


def _entries(
    cwd: Path, folder: Path, outer: IgnoreRules, is_hidden: Callable[[Path], bool]
) -> tuple[list[str], IgnoreRules]:
    try:
        with os.scandir(folder) as listing:
            paths = [
                entry.path + ("/" if entry.is_dir(follow_symlinks=False) else "")
                for entry in islice(listing, _MOST_IN_FOLDER)
                if entry.name not in NEVER_MENTIONED
            ]
    except OSError:
        paths = []
    names = sorted(relative(path, str(cwd)) for path in paths if not is_hidden(Path(path)))
    return names, rules_in(folder, outer)


def describe_git(status: str, is_hidden: Callable[[str], bool]) -> str:
    """One line from the output of `git status --short --branch`."""
    head, *changed = status.splitlines() or [""]
    branch = quoted(head.removeprefix("## ").replace("...", " tracking ").replace(",", " and"))
    if not changed:
        return f"Git: {branch}, with nothing uncommitted."

    def names_hidden_file(line: str) -> bool:
        return any(is_hidden(name.strip('"')) for name in line[3:].split(" -> "))

    changed = [line for line in changed if not names_hidden_file(line)]
    if not changed:
        return f"Git: {branch}."
    files = [" ".join(line.split()).replace("??", "new", 1).replace("->", "to") for line in changed]
    return f"Git: {branch}. Uncommitted before you began: {some_of(files, _MOST_CHANGED_FILES)}"


def describe_python(cwd: Path, root: Path, environment: Mapping[str, str]) -> str:
    """Which Python the project's commands should use. Nothing is run to find that out."""
    candidates = [folder / name for folder in (cwd, root) for name in (".venv", "venv", "env")]
    candidates += (Path(environment[name]) for name in _ACTIVE if environment.get(name))
    for prefix in candidates:
        python = prefix / "bin" / "python"
        if os.path.lexists(python):
            name = relative(str(python), str(cwd)) if prefix.is_relative_to(root) else str(python)
            return f"The project's Python is {quoted(name)}{_version(prefix)}."
    found = (n for n in ("python", "python3") if shutil.which(n, path=environment.get("PATH")))
    name = next(found, "")
    command = f"`{name}`" if name else "missing"
    return f"There is no virtualenv. In commands, Python is {command}."


def describe_kernel(setting: str) -> str:
    if setting:
        return f"Your scripts run in {quoted(setting)}."
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"Your scripts run in a separate Python {version}, without the project's packages."


def _version(prefix: Path) -> str:
    settings = read_start(str(prefix / "pyvenv.cfg"), 4_096) or b""
    found = re.search(rb"^version(?:_info)? *= *(\d+\.\d+)", settings, re.MULTILINE)
    return f" ({found[1].decode()})" if found else ""
