"""Working out the layout from the project as it is now."""

import glob
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import generalist
from generalist.host.paths import real
from generalist.host.sandbox.credentials import credential_paths
from generalist.host.sandbox.layout import Layout
from generalist.host.sandbox.placeholders import Placeholders
from generalist.host.sandbox.repositories import Guarded, paths_to_guard
from generalist.host.sandbox.scan import ProjectScanner

_OURS = (".generalist", ".generalist.env")
_MOST_LINKS = 40
_TMP = Path("/tmp")


class LayoutPlanner:
    """Decides what the sandbox hides and protects. The arguments are those of `Sandbox`.

    A project changes while the agent works, so each method looks at it afresh, and blocks.
    """

    def __init__(
        self, project: Path, private: Sequence[Path], readable: Sequence[Path], hide: Sequence[str]
    ) -> None:
        self.project = real(project)
        self.placeholders = Placeholders(self.project)
        self.programs = {Path(sys.prefix), Path(sys.base_prefix), Path(sys.executable).parent}
        """Folders whose code we run outside the sandbox too, and which it must not change."""
        self._private = [*(path.absolute() for path in private), self.project / ".generalist.env"]
        self._readable = readable
        anchored = [each for each in hide if each.startswith(("/", "~"))]
        self._globs = [os.path.expanduser(each) for each in anchored]  # noqa: PTH111
        self._scanner = ProjectScanner(
            self.project, [each for each in hide if each not in anchored]
        )
        self._hides_in_project = len(anchored) < len(hide)
        home = Path.home()
        config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
        self._credentials = credential_paths(home, config)
        self._git_configs = [home / ".gitconfig", config / "git/config", Path("/etc/gitconfig")]

    def layout(self, temporary: Path, shared: Path, *, writable: bool) -> Layout:
        """The rules for a program that starts now. This makes the placeholders that they need."""
        found = self._scanner.scan()
        code = self._code_folders()
        secret = {real(path) for path in (*self._credentials, *found.hidden)}
        secret.update(map(real, self._glob_matches()))
        hidden = secret | set(map(real, self._private))
        # A readable folder that is a link to somewhere such as ~/.ssh must not expose it.
        exceptions = {p for p in map(real, self._readable) if secret.isdisjoint((p, *p.parents))}
        covered = hidden | {_TMP}
        needed = {path for path in map(real, code) if not covered.isdisjoint(path.parents)}
        readable = {shared, *exceptions, *needed} - covered
        protected = set(self._protected(found.repositories, code)) if writable else set()
        outermost = {
            path for path in protected if self._has_no_rule_above(path, protected | hidden)
        }
        return Layout(
            self.project,
            writable,
            temporary,
            frozenset(outermost),
            frozenset(hidden),
            frozenset(path for path in readable if self._needs_exception(path, hidden)),
        )

    def hides(self, path: Path) -> bool:
        layout = self.layout(_TMP, self.project, writable=False)
        for step in (path, *path.parents):  # The nearest rule wins.
            if step in layout.hidden or step == real(_TMP):
                return True
            if step in layout.readable or step == self.project:
                break
        return False

    def hidden_paths(self) -> frozenset[Path]:
        paths = [*self._credentials, *self._hidden_in_project(), *self._private]
        return frozenset([*map(real, paths), *map(real, self._glob_matches())])

    def hide_pattern(self) -> str:
        """A regular expression for the absolute paths that `hide` covers, or "" if it is empty."""
        found = self._hidden_in_project()
        # A path that is hidden may be a link, and then so is the file that it leads to.
        links = [str(path) for path in found if os.path.islink(path)]  # noqa: PTH114
        places = sorted({str(real(path)) for path in (*links, *self._globs, *self._glob_matches())})
        patterns = self._scanner.patterns() + [f"{re.escape(place)}(?:/|$)" for place in places]
        flags = "i" if sys.platform == "darwin" else ""
        return f"(?{flags}:{'|'.join(patterns)})" if patterns else ""

    def repositories(self) -> set[Path]:
        """Each `.git` below the project's own."""
        return set(self._scanner.scan().repositories) - {self.project / ".git"}

    def adopt_leftovers(self) -> None:
        """Take over the placeholders of a session that was killed."""
        guarded: dict[Path, bytes | None] = {self.project / name: None for name in _OURS}
        for marker in {self.project / ".git", *self.repositories()}:
            guarded.update(paths_to_guard(marker, ()))
        for path, content in guarded.items():
            place = real(path.parent) / path.name
            if place.is_relative_to(self.project) and os.path.lexists(place):
                self.placeholders.ensure(place, content)

    def _hidden_in_project(self) -> list[Path]:
        return self._scanner.scan().hidden if self._hides_in_project else []

    def _glob_matches(self) -> Iterator[str]:
        """What the `hide` globs that begin with `/` or `~` match."""
        for pattern in self._globs:
            yield from glob.glob(pattern, recursive=True, include_hidden=True)  # noqa: PTH207

    def _has_no_rule_above(self, path: Path, guarded: set[Path]) -> bool:
        """Whether nothing above it in the project has a rule already."""
        return not any(f in guarded for f in path.parents if f.is_relative_to(self.project))

    def _needs_exception(self, path: Path, hidden: set[Path]) -> bool:
        """Whether it is out of the project or in something hidden, so needs a rule to be read."""
        return not path.is_relative_to(self.project) or not self._has_no_rule_above(path, hidden)

    def _code_folders(self) -> set[Path]:
        """The folders that our own Python loads code from."""
        imported = (Path(entry) for entry in sys.path if Path(entry).is_absolute())
        candidates = {*self.programs, *imported}
        folders = {path for path in candidates if path.exists() and real(path) != self.project}
        # Each folder is a mount that slows every command, so ours are added only if not covered.
        ours = {path for path in map(Path, generalist.__path__) if path.parent not in folders}
        return folders | {path for path in ours if path.exists()}

    def _protected(self, repositories: list[Path], code: set[Path]) -> Iterator[Path]:
        # A .tmp is the temporary file of a write that is under way.
        ours = {path for path in self.project.glob(".generalist*") if path.suffix != ".tmp"}
        ours |= {self.project / name for name in _OURS}
        guarded: dict[Path, bytes | None] = dict.fromkeys((*ours, *code, *self._private))
        enclosing = (folder / ".git" for folder in self.project.parents)
        for marker in {self.project / ".git", *repositories, *filter(os.path.lexists, enclosing)}:
            guarded.update(paths_to_guard(marker, self._git_configs))
        for each in guarded.items():
            yield from self._anchors(each)

    def _anchors(self, guarded: Guarded) -> Iterator[Path]:
        """What must be read-only for this path to stay as it is, or to stay missing."""
        path, content = guarded
        # Nothing can be mounted on a link, so only its folder can keep it from being replaced.
        folders = (link.parent for link in _links(path))
        yield from (folder for folder in folders if folder.is_relative_to(self.project))
        target = real(path)
        if target.is_relative_to(self.project):
            yield self.placeholders.ensure(target, content)


def _links(path: Path) -> Iterator[Path]:
    """Each link that is followed on the way to `path`."""
    for _ in range(_MOST_LINKS):
        step = next(filter(os.path.islink, (*reversed(path.parents), path)), None)
        if not step:
            return
        yield real(step.parent) / step.name
        path = step.parent / step.readlink() / path.relative_to(step)
