"""The files through which a Git repository can be made to run something.

The user runs Git outside the sandbox. So a script that could change a hook or a setting could have
its own code run there, and the sandbox keeps these files read-only.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from generalist.host.git import common_folder, git_folder, read_git_file
from generalist.host.paths import real

Guarded = tuple[Path, bytes | None]
"""A path, and what holds its place if it is missing: a file of these bytes, or else a folder."""

_SETTING = re.compile(
    r'^[ \t]*(?:\[(?P<section>[\w.-]+)(?:[ \t]+"(?:\\.|[^"\\\n])*")?\])?[ \t]*'
    r'(?:(?P<key>[\w-]+)[ \t]*=(?P<value>(?:"(?:\\.|[^"\\\n])*"|\\.|[^"\\#;\n])*))?',
    re.MULTILINE,
)


def paths_to_guard(marker: Path, user_configs: Sequence[Path]) -> Iterator[Guarded]:
    """The paths to guard in the repository whose `.git`, a folder or a file, is `marker`."""
    tree = marker.parent
    folder = git_folder(tree)
    if not marker.is_dir():
        yield marker, None
        if folder == marker:  # Nothing names a Git folder, but the tree may be a bare repository.
            folder = tree
    if not os.path.lexists(folder / "HEAD") and not os.path.lexists(folder / "config"):
        if folder != tree:
            yield folder, None
        return
    for each in {folder, *_git_folders(common_folder(folder))}:
        yield from _of_git_folder(each, tree)
    for config in user_configs:
        yield from _of_config(config, tree, set())
    hook_list = tree / ".pre-commit-config.yaml"
    if hook_list.exists():
        yield hook_list, b""


def _git_folders(common: Path) -> Iterator[Path]:
    """It, and the folders of its worktrees and submodules, whose names may have several parts."""
    yield common
    pending = [common / "worktrees", common / "modules"]
    while pending:
        for path in _entries(pending.pop()):
            if path.is_symlink():
                continue
            if any((path / name).is_file() for name in ("HEAD", "config", "commondir")):
                yield from _git_folders(path)
            else:
                pending.append(path)


def _of_git_folder(folder: Path, tree: Path) -> Iterator[Guarded]:
    # Git refuses an empty commondir. One that names its own folder means the same as none.
    yield folder / "commondir", b".\n"
    yield from _of_config(folder / "config.worktree", tree, set())
    if read_git_file(folder / "commondir").strip() in ("", "."):
        yield from _of_config(folder / "config", tree, set())
        yield from _of_hooks(folder / "hooks")


def _of_hooks(folder: Path) -> Iterator[Guarded]:
    yield folder, None
    if folder.name == "_":  # Husky's hooks run their namesakes in the folder above.
        yield folder.parent, None
    yield from ((hook, b"") for hook in _entries(folder) if hook.is_symlink())


def _of_config(file: Path, tree: Path, seen: set[Path]) -> Iterator[Guarded]:
    yield file, b""
    if real(file) in seen:
        return
    seen.add(real(file))
    for name, value in _settings(read_git_file(file)):
        path = os.path.expanduser(value)  # noqa: PTH111 (Path's raises for an unknown user.)
        if name in ("include.path", "includeif.path"):
            yield from _of_config(file.parent / path, tree, seen)
        elif name == "core.hookspath":
            yield from _of_hooks(tree / path)
        elif name.startswith(("core.", "filter.", "diff.", "merge.", "credential.", "gpg.")):
            scripts = (tree / word for word in path.lstrip("!").split() if "/" in word)
            yield from ((script, b"") for script in scripts if os.path.isfile(script))  # noqa: PTH113


def _settings(text: str) -> Iterator[tuple[str, str]]:
    section = ""
    for found in _SETTING.finditer(text.replace("\\\n", "")):
        section = found["section"] or section
        quoted = (found["value"] or "").strip()
        value = re.sub(r'\\(.)|"', r"\1", quoted)
        if value:
            yield f"{section}.{found['key']}".lower(), value


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []
