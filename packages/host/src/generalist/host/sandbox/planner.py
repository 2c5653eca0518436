"""Working out the layout from the machine and the project as they are now."""

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import generalist
from generalist.host.git import run_git
from generalist.host.git_folders import common_folder, find_worktree, git_folder
from generalist.host.originals import originals_of
from generalist.host.paths import links_on_the_way, real
from generalist.host.sandbox import repositories
from generalist.host.sandbox.layout import Access, Layout, why_too_wide
from generalist.host.sandbox.other_checkouts import OtherCheckouts, find_other_checkouts
from generalist.host.sandbox.repositories import Guard
from generalist.host.sandbox.scan import ProjectScanner
from generalist.host.writable import find_outside, note_writable

_OURS = (".generalist", ".generalist.env")
# These are hidden for the keys and transcripts in them, but they also hold the user's skills.
_OTHER_AGENTS = (".claude", ".codex")


class LayoutPlanner:
    """Decides what the sandbox shows, hides and guards. The arguments are those of `Sandbox`.

    A project changes while the agent works, so each method looks at it afresh, and blocks.
    """

    def __init__(
        self, project: Path, private: Sequence[Path], readable: Sequence[Path], hide: Sequence[str]
    ) -> None:
        self.project = real(project)
        self.folders = [self.project]
        """The project, and then the folders that the user has granted."""
        self.programs = {Path(sys.prefix), Path(sys.base_prefix), Path(sys.executable)}
        """Code that we run outside the sandbox too, and which it must not change."""
        self._spelled_project = project.absolute()
        self._private = [*(path.absolute() for path in private), self.project / ".generalist.env"]
        self._readable = readable
        self._originals = originals_of(self.project)
        self.set_hide(hide)
        self._home = Path.home()
        self._config = Path(os.environ.get("XDG_CONFIG_HOME") or self._home / ".config")
        # Nothing leaves this, or a command could lift a guard by making a file unreadable.
        self._guards: set[Guard] = set()
        self._latest: tuple[object, Layout] | None = None
        if not why_too_wide(self.project):
            note_writable([self.project])

    def set_hide(self, hide: Sequence[str]) -> None:
        anchored = [each for each in hide if each.startswith(("/", "~"))]
        self._globs = [os.path.expanduser(each) for each in anchored]  # noqa: PTH111
        inside = [name for each in self._globs for name in self._names_in_originals(Path(each))]
        self._globs += (f"{glob.escape(str(self.project))}/{name}" for name in inside)
        relative = [each for each in hide if each not in anchored]
        self._hidden_names = [each for each in relative if "/" not in each.rstrip("/")]
        self._scanners = [ProjectScanner(self.project, relative)]
        self._scanners += (ProjectScanner(each, self._hidden_names) for each in self.folders[1:])

    def layout(self, shared: Path, cache: Path, *, is_read_only: bool) -> Layout:
        """The rules for a program that starts now. `cache` can be written under any policy."""
        worked_in, markers = self._follow_repositories()
        secret = frozenset([*self._credentials, *self._matches_of_hide()])
        others = self._other_checkouts()
        # Most of the time nothing has changed, and comparing is quicker than planning.
        inputs = (
            (shared, cache, is_read_only),
            (worked_in, markers, secret, others),
            (set(self._guards), set(self.programs)),
        )
        if not self._latest or self._latest[0] != inputs:
            shown = [shared, *markers]
            layout = self._plan(worked_in, shown, secret, cache, others, is_read_only=is_read_only)
            self._latest = inputs, layout
        return self._latest[1]

    @property
    def latest(self) -> Layout | None:
        """What `layout` last returned."""
        return self._latest[1] if self._latest else None

    def grant(self, folder: Path) -> None:
        """Add a folder. The `hide` globs that match at any depth of the project do so there too."""
        if folder not in self.folders:
            self.folders.append(folder)
            note_writable([folder])
            self._scanners.append(ProjectScanner(folder, self._hidden_names))

    def hides(self, path: Path) -> bool:
        hidden = self.hidden_paths()
        for step in (path, *path.parents):  # The nearest rule wins.
            if step in hidden:
                return True
            if step in self.folders:
                return False
        return True

    def hidden_paths(self) -> frozenset[Path]:
        return frozenset([*self._credentials, *self._matches_of_hide(), *map(real, self._private)])

    def hide_pattern(self) -> str:
        """A regular expression for the absolute paths that `hide` covers, or "" if it is empty.

        It also covers what is private in a granted folder, such as `gh` in `~/.config`.
        """
        # A path that is hidden may be a link, and then so is the file that it leads to.
        links = filter(os.path.islink, self._matches_in_folders())
        paths = [*links, *self._private_in_granted()]
        names = [*map(str, paths), *self._globs, *self._glob_matches()]
        places = sorted({str(real(name)) for name in names})
        patterns = [pattern for scanner in self._scanners for pattern in scanner.patterns()]
        patterns += (f"{re.escape(place)}(?:/|$)" for place in places)
        flags = "i" if sys.platform == "darwin" else ""
        return f"(?{flags}:{'|'.join(patterns)})" if patterns else ""

    @cached_property
    def _credentials(self) -> frozenset[Path]:
        from generalist.host.sandbox.credentials import credential_paths  # It is slow to import.

        return frozenset(map(real, credential_paths(self._home, self._config)))

    @cached_property
    def _git_configs(self) -> tuple[Path, ...]:
        return (self._home / ".gitconfig", self._config / "git/config", Path("/etc/gitconfig"))

    def _matches_of_hide(self) -> list[Path]:
        # A match may be a link that a command made, to hide something that the sandbox needs.
        targets = map(real, self._matches_in_folders())
        inside = (path for path in targets if _is_in(path.parent, self.folders))
        return [*inside, *map(real, self._glob_matches())]

    def _matches_in_folders(self) -> list[Path]:
        return [path for scanner in self._scanners for path in scanner.hidden()]

    def _private_in_granted(self) -> list[Path]:
        granted = self.folders[1:]
        if not granted:
            return []
        private = (*self._credentials, *map(real, self._private))
        # The project may itself lie in the profile, as the copy that `autonomous` works in does.
        beside = (path for path in private if not self.project.is_relative_to(path))
        return [path for path in beside if _is_in(path, granted)]

    def _glob_matches(self) -> Iterator[str]:
        """What the `hide` globs that begin with `/` or `~` match, and a worktree's copies of it."""
        for pattern in self._globs:
            for match in glob.glob(pattern, recursive=True, include_hidden=True):  # noqa: PTH207
                yield match
                # A wildcard or a link may have led into the checkout.
                found = real(Path(match).parent) / Path(match).name
                copies = (self.project / name for name in self._names_in_originals(found))
                yield from map(str, filter(os.path.lexists, copies))

    def _names_in_originals(self, path: Path) -> list[Path]:
        """If the project is a worktree: the path from each of its checkouts that it is inside."""
        if path.is_relative_to(self.project):
            return []
        return [path.relative_to(each) for each in self._originals if each in path.parents]

    def _follow_repositories(self) -> tuple[list[Path], set[Path]]:
        """The folders with the Git folders that they need, and the `.git` of other worktrees."""
        worked_in = list(self.folders)
        markers: set[Path] = set()
        for folder in self.folders:
            self._guards.update(Guard(str(folder / name), True) for name in _OURS)
            tree = find_worktree(folder) or folder
            named = repositories.named_guards(tree, self._git_configs)
            self._guards |= repositories.placed_guards(tree, named)
            self._guards.update(guard for guard in named if not Path(guard.path).is_absolute())
            elsewhere = repositories.shared_git_folder(folder)
            if elsewhere and not why_too_wide(elsewhere):
                worked_in.append(elsewhere)
                note_writable([elsewhere])
            # Our own worktrees cannot prune their neighbours, which come and go at any moment.
            if folder != self.project or not self._shared_git_folder:
                markers.update(repositories.worktree_markers(elsewhere or folder / ".git"))
        return worked_in, markers

    @cached_property
    def _shared_git_folder(self) -> Path | None:
        """If the project is a worktree that we made: the Git folder of its repository."""
        common = repositories.shared_git_folder(self.project)
        if common is None:
            return None
        from generalist.host.worktrees.records import is_in_store  # Few projects need it.

        return common if is_in_store(self.project) else None

    def _other_checkouts(self) -> OtherCheckouts | None:
        """What the project must keep out of, unless the user has granted the main checkout."""
        common = self._shared_git_folder
        if common is None or common.parent in self.folders:
            return None
        others = find_other_checkouts(self.project, common)
        if common.name == ".git" and _is_in(common.parent, self.folders):
            return others._replace(read_only=others.read_only | {common.parent})
        return others

    def _plan(
        self,
        worked_in: list[Path],
        shown: list[Path],
        secret: frozenset[Path],
        cache: Path,
        others: OtherCheckouts | None,
        *,
        is_read_only: bool,
    ) -> Layout:
        # These are slow to import, and most commands never start a sandbox.
        from generalist.host.sandbox.credentials import settings_to_hide
        from generalist.host.sandbox.toolchains import SYSTEM_FOLDERS, toolchain_paths

        changeable = [*worked_in, cache]
        secret |= set(map(real, settings_to_hide(self._home, os.environ)))
        private = secret | set(map(real, self._private))
        tools = [*SYSTEM_FOLDERS, *toolchain_paths(self._home, os.environ)]
        code = self._code(worked_in)
        other_agents = {real(self._home / name) for name in _OTHER_AGENTS}
        never_shown = (secret - other_agents) | set(self._matches_of_hide())
        spelled = [
            *(path for path in tools if not _is_in(real(path), private)),
            *(path for path in self._readable if not _is_in(real(path), never_shown)),
            *(path for path in shown if not _is_in(real(path), secret)),
        ]
        # The sandbox could redirect a link in its own folders, to have anything shown to it.
        spelled = [path for path in spelled if not _has_link_in(path, changeable)]

        rules: dict[Path, Access] = {real(self._home): "hidden"}
        for path in map(real, spelled):
            if not why_too_wide(path) and (_is_in(path, private) or not _is_in(path, changeable)):
                rules[path] = "read"
        rules |= dict.fromkeys(worked_in, "read" if is_read_only else "write")
        rules[cache] = "write"
        if others and not is_read_only:
            rules |= dict.fromkeys(others.read_only, "read")
            rules[others.own_folder] = "write"
        rules |= dict.fromkeys(map(real, code), "read")
        rules |= dict.fromkeys(self._own_hooks(worked_in), "read")
        rules |= dict.fromkeys(private, "hidden")

        ways = (*spelled, *code, self._home, self._spelled_project)
        links = {link: str(link.readlink()) for path in ways for link in links_on_the_way(path)}
        guards = self._guards | {Guard(str(path), False) for path in (*private, *links)}
        sealed = others.sealed if others else frozenset()
        guards.update(Guard(str(path), False) for path in sealed)
        return Layout(
            rules=rules,
            folders=tuple(self.folders),
            is_read_only=is_read_only,
            private=private,
            hidden_but_tracked=frozenset(filter(self._is_tracked_folder, secret)),
            guards=frozenset(
                each for each in guards if _is_in(self.project / each.path, worked_in)
            ),
            links=links,
            home=real(self._home),
            cache=cache,
            sealed=sealed,
            shared_git_folder=self._shared_git_folder if others else None,
        )

    def _own_hooks(self, worked_in: list[Path]) -> set[Path]:
        """A guarded file can be deleted, but undo does not cover these. So they are read-only."""
        hooks = {real(common_folder(git_folder(folder)) / "hooks") for folder in self.folders}
        guarded = (path for path in hooks if Guard(str(path), True) in self._guards)
        return {path for path in guarded if _is_in(path, worked_in)}

    def _is_tracked_folder(self, path: Path) -> bool:
        if not (_is_in(path, self.folders) and path.is_dir()):
            return False
        git = find_outside(self.project, "git", os.environ.get("PATH"))
        listing = ("--literal-pathspecs", "ls-files", "--", path.name)
        return bool(git and run_git(path.parent, *listing, program=git).output)

    def _code(self, worked_in: list[Path]) -> set[Path]:
        """What our own Python loads code from, if it is needed inside or could be changed there."""
        # Our programs inside are started without these, and one may be another project.
        unneeded = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        if not sys.flags.safe_path:
            unneeded.append(sys.path[0])
        paths = {*self.programs, *map(Path, generalist.__path__)}
        for entry in filter(os.path.isabs, sys.path):
            if entry not in unneeded or _is_in(real(entry), worked_in):
                paths.add(Path(entry))
        present = (path for path in paths if path.exists() and real(path) not in self.folders)
        return {path for path in present if not why_too_wide(real(path))}


def _is_in(path: Path, folders: Iterable[Path]) -> bool:
    return not {path, *path.parents}.isdisjoint(folders)


def _has_link_in(path: Path, folders: Sequence[Path]) -> bool:
    return any(_is_in(link, folders) for link in links_on_the_way(path))
