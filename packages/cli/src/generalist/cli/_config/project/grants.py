"""One thing that a project wants to run or to loosen, and the content that trust is tied to."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from generalist.core._internal import lazy_regex, reveal

_SCRIPT_SUFFIX = lazy_regex(
    r"|\.((ba|z|da|fi|k)?sh|py[wz]?|[cm]?[jt]sx?|rb|pl|php|lua|go|jar|java|kts|ps1|awk|r|jl|exs|nu)",
    re.IGNORECASE,
)
_SHELL_WORD = lazy_regex(r"""(?:"[^"]*"|'[^']*'|\\.|[^\s"'`;&|<>()\\])+""")
_SHELL_BREAK = lazy_regex(r"""[\s"'`;&|<>()=]+""")
_QUOTING = lazy_regex(r"""["'\\]""")
_OUTPUT = lazy_regex(rf"(>|\btee(\s+-a)?\s)\s*{_SHELL_WORD.pattern}")
_MOST_FOLDERS = 8
_MOST_NAMED = 20
_VARIABLE_FOLDER = lazy_regex(r"^(\$\w+|\$\{[^{}]*\})/")


@dataclass(frozen=True)
class Grant:
    """A server, a hook, or one value of a setting. It holds what was read, and what is shown."""

    kind: str
    """`server`, `hook`, or a setting such as `policy.allow`."""
    value: Any
    file: str
    title: str
    """How it is introduced to the user."""
    name: str = ""
    """A server's."""
    variables: tuple[str, ...] = ()
    """Those of the user's that a server would be given."""
    scripts: "NamedScripts | None" = None

    @cached_property
    def digest(self) -> str:
        """It does not depend on the file's layout, its comments or the order of its keys."""
        scripts = self.scripts.digests if self.scripts else {}
        content = json.dumps([self.kind, self.name, self.value, scripts], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()

    @property
    def can_veto(self) -> bool:
        return self.kind == "hook" and self.value["event"] == "before_tool"

    def describe(self) -> str:
        """All of it, with anything invisible spelled out."""
        lines = [f"{self.title}: {json.dumps(self.value, ensure_ascii=False)}"]
        if self.variables:
            lines.append(f"  It is given your variables {', '.join(self.variables)}.")
        if self.scripts and self.scripts.digests:
            files = list(self.scripts.digests)
            names = ", ".join(json.dumps(name, ensure_ascii=False) for name in files[:_MOST_NAMED])
            if len(files) > _MOST_NAMED:
                names += f" and {len(files) - _MOST_NAMED:,} more files"
            lines.append(f"  It names {names}. If that changes, you are asked again.")
        return reveal("\n".join(lines))

    def objection(self) -> str:
        """Why it must not run now, or an empty text. This reads the disk."""
        if self.scripts and self.scripts.have_changed():
            return (
                "a file that it names or loads has changed since it was trusted, so it needs /trust"
            )
        return ""


@dataclass(frozen=True)
class NamedScripts:
    """The project's scripts that a command names or loads, as they were when first asked for.

    The command runs outside the sandbox, and the agent can edit those scripts from inside it.
    """

    root: Path
    folder: str
    """Where the command runs, from `root`."""
    words: tuple[str, ...]
    env_file: str = ""
    """A server's. It can change where the server sends the user's variables, so it counts too."""

    @cached_property
    def digests(self) -> dict[str, str]:
        return dict(self._read())

    def have_changed(self) -> bool:
        return dict(self._read()) != self.digests

    def _read(self) -> Iterator[tuple[str, str]]:
        names = _possible_paths(self.words)
        start = self.root / self.folder
        # A script may be named from another folder, as in `cd tools && python serve.py`.
        named = [start / name for name in names if os.path.isdir(start / name)]  # noqa: PTH112
        inside = [folder for folder in named if self._name_of(folder)]
        folders = dict.fromkeys([start, self.root, *inside[:_MOST_FOLDERS]])
        paths = [folder / name for folder in folders for name in names]
        scripts = [path for path in paths if _is_script(path)]
        for path in self._with_loaded_files(scripts, list(folders)):
            if digest := _digest(path):
                yield self._name_of(path), digest
        if self.env_file:
            path = self.root / self.env_file
            if (name := self._name_of(path)) and (digest := _digest(path)):
                yield name, digest

    def _with_loaded_files(self, scripts: list[Path], folders: list[Path]) -> Iterator[Path]:
        """Those that are in the project. They are found afresh, so a new file counts too."""
        from generalist.cli._config.project import loaded_files  # Few projects need it.

        line = " ".join(self.words)
        # Python looks for every import in the folder of the script that it was started with.
        folders = list(dict.fromkeys([*folders, *(script.parent for script in scripts)]))
        waiting = [*scripts, *loaded_files.loaded_by_command(line, folders)]
        seen = set()
        for path in waiting:  # The list grows as one file names another.
            plain = os.path.normpath(path)
            if plain in seen or not (os.path.isfile(path) and self._name_of(path)):  # noqa: PTH113
                continue
            seen.add(plain)
            yield path
            waiting += loaded_files.loaded_by_file(path, folders, line)

    def _name_of(self, path: Path) -> str:
        """Its path from the root, or an empty text if it is outside the project."""
        plain = Path(os.path.normpath(path))
        return str(plain.relative_to(self.root)) if plain.is_relative_to(self.root) else ""


def _possible_paths(words: tuple[str, ...]) -> list[str]:
    """Any word may be a line for a shell. This errs towards too many."""
    parts = set(words)
    for word in words:
        line = _OUTPUT.sub(" ", word)  # A hook must not lose trust by writing to its own log.
        parts.update(_SHELL_BREAK.split(line))
        parts.update(_QUOTING.sub("", each) for each in _SHELL_WORD.findall(line))
    for module in re.findall(r"(?:^|\s)-m\s+([\w.]+)", " ".join(words)):
        stem = module.replace(".", "/")
        parts.update((f"{stem}.py", f"{stem}/__main__.py"))
    names = {_VARIABLE_FOLDER.sub("", part) for part in parts}
    # A shell's line may put quotes between a variable and the rest of the path.
    names |= {name.lstrip("/") for name in names}
    return sorted(names - {""})


def _is_script(path: Path) -> bool:
    """Other files, such as a database that a server writes, may change freely."""
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib's may raise)
        return False
    return bool(_SCRIPT_SUFFIX.fullmatch(path.suffix)) or os.access(path, os.X_OK)


def _digest(path: Path) -> str:
    """An empty text if it is not a file that can be read."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return ""
