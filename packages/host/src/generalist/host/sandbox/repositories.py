"""What the sandbox must know of a Git repository: what it runs, and where its parts are."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from generalist.host.git_folders import common_folder, find_worktree, git_folder, read_git_file
from generalist.host.paths import links_on_the_way, real
from generalist.host.sandbox.git_config import Setting, parse_settings

_MAY_NAME_A_SCRIPT = ("core.", "filter.", "diff.", "merge.", "credential.", "gpg.")


class Guard(NamedTuple):
    """A file or folder that Git uses outside the sandbox, so that no command may write it."""

    path: str
    """A relative one starts at the top of a worktree."""
    allows_checkout: bool
    """Whether Git may write it all the same. That is so for hooks, which are often tracked and
    mostly run the project's own code anyway. It is not for what `git status` would read or run."""


def named_guards(tree: Path, user_configs: Iterable[Path] = ()) -> set[Guard]:
    """The hooks of a worktree's repository, and the files that its settings run or include."""
    folder = git_folder(tree)
    common = common_folder(folder)
    own_configs = (common / "config", folder / "config.worktree")
    guards = {Guard(str(config), False) for config in user_configs}
    guards.update(Guard(str(config), False) for config in filter(os.path.islink, own_configs))
    if _has_own_hooks(common / "hooks"):
        guards.add(Guard(str(common / "hooks"), True))
    seen: set[Path] = set()
    for config in (*own_configs, *user_configs):
        guards.update(_of_config(config, tree, seen))
    return guards


def placed_guards(tree: Path, named: Iterable[Guard]) -> set[Guard]:
    """The real paths that these mean in a worktree, and each link on the way to them."""
    placed: set[Guard] = set()
    for guard in named:
        paths = [tree / guard.path]
        if guard.allows_checkout:
            paths += filter(os.path.islink, _entries(tree / guard.path))
        for path in paths:
            steps = (real(path), *links_on_the_way(path))
            placed.update(Guard(str(step), guard.allows_checkout) for step in steps)
    return placed


def shared_git_folder(tree: Path) -> Path | None:
    """For a linked worktree or a submodule: the folder elsewhere that its commits go to.

    Anybody can write a `.git` file, so it is believed only if that folder names the tree in turn.
    """
    if not os.path.isfile(tree / ".git"):  # noqa: PTH113 (Path's can raise.)
        return None
    folder = real(git_folder(tree))
    if folder.parent.name == "worktrees" and _worktree_marker(folder) == tree / ".git":
        common = folder.parent.parent
        return common if os.path.isdir(common / "objects") else None  # noqa: PTH112
    enclosing = find_worktree(tree.parent)
    if not enclosing or real(git_folder(enclosing)) / "modules" not in folder.parents:
        return None
    settings = dict(parse_settings(read_git_file(folder / "config")) or ())
    return folder if real(folder / settings.get("core.worktree", "")) == tree else None


def worktree_markers(common: Path) -> Iterator[Path]:
    """The `.git` file of each of a repository's linked worktrees.

    If Git cannot see one, `git worktree prune` and `git gc` forget that worktree's index and HEAD.
    """
    for folder in _entries(common / "worktrees"):
        marker = _worktree_marker(folder)
        if marker.name == ".git" and real(git_folder(marker.parent)) == folder:
            yield marker


def _worktree_marker(folder: Path) -> Path:
    return real(folder / read_git_file(folder / "gitdir").strip())


def _has_own_hooks(folder: Path) -> bool:
    return os.path.islink(folder) or any(hook.suffix != ".sample" for hook in _entries(folder))  # noqa: PTH114


def _of_config(file: Path, tree: Path, seen: set[Path]) -> Iterator[Guard]:
    text = read_git_file(file)
    if not text or (real_file := real(file)) in seen:
        return
    seen.add(real_file)
    for name, value in _settings_in(text):
        path = os.path.expanduser(value)  # noqa: PTH111 (Path's raises for an unknown user.)
        if not path:
            continue
        if name.startswith(("include.", "includeif.")) and name.endswith(".path"):
            yield Guard(str(file.parent / path), False)
            yield from _of_config(file.parent / path, tree, seen)
        elif name == "core.hookspath":
            yield Guard(path, True)
            if Path(path).name == "_":  # Husky's hooks run their namesakes in the folder above.
                yield Guard(str(Path(path).parent), True)
        elif name.startswith(_MAY_NAME_A_SCRIPT):
            words = (word for word in path.lstrip("!").split() if "/" in word)
            yield from (Guard(word, False) for word in words if os.path.isfile(tree / word))  # noqa: PTH113


@lru_cache(maxsize=16)
def _settings_in(text: str) -> tuple[Setting, ...]:
    """The same few files are read before every command."""
    return tuple(parse_settings(text) or ())


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []
