"""The files through which a Git repository can be made to run something."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from generalist.host.paths import real

Guarded = tuple[Path, bytes | None]
"""A path, and what holds its place if it is missing: a file of these bytes, or else a folder."""

_LARGEST_CONFIG = 1 << 20
_SETTING = re.compile(
    r'^[ \t]*(?:\[(?P<section>[\w.-]+)(?:[ \t]+"(?:\\.|[^"\\\n])*")?\])?[ \t]*'
    r'(?:(?P<key>[\w-]+)[ \t]*=(?P<value>(?:"(?:\\.|[^"\\\n])*"|\\.|[^"\\#;\n])*))?',
    re.MULTILINE,
)


def controls(marker: Path, user_configs: Sequence[Path]) -> Iterator[Guarded]:
    """Those of the repository whose `.git`, a folder or a file, is `marker`."""
    tree = marker.parent
    folder = marker
    if not marker.is_dir():
        yield marker, None
        folder = tree / _read(marker).removeprefix("gitdir:").strip()
    if not os.path.lexists(folder / "HEAD") and not os.path.lexists(folder / "config"):
        if folder != tree:
            yield folder, None
        return
    common = folder / _read(folder / "commondir").strip()
    for each in {folder, *_git_folders(common)}:
        yield from _of_git_folder(each, tree)
    for config in user_configs:
        yield from _of_config(config, tree, set())
    if (hook_list := tree / ".pre-commit-config.yaml").exists():
        yield hook_list, b""


def common_folder(marker: Path) -> Path:
    """Where the repository whose `.git` is `marker` keeps its hooks and config."""
    named = _read(marker).removeprefix("gitdir:").strip()
    folder = marker.parent / named if named else marker
    return real(folder / _read(folder / "commondir").strip())


def _git_folders(common: Path) -> Iterator[Path]:
    """It, and those of its worktrees and submodules, whose names may have several parts."""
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
    yield folder / "commondir", b".\n"  # Git refuses an empty one. This says what none would.
    yield from _of_config(folder / "config.worktree", tree, set())
    if _read(folder / "commondir").strip() in ("", "."):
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
    for name, value in _settings(_read(file)):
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
        if value := re.sub(r'\\(.)|"', r"\1", (found["value"] or "").strip()):
            yield f"{section}.{found['key']}".lower(), value


def _read(file: Path) -> str:
    """Without waiting on a pipe that was put in its place."""
    with suppress(OSError):
        if file.is_file():
            with os.fdopen(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
                text = os.fsdecode(stream.read(_LARGEST_CONFIG) or b"")
            return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\0", "")
    return ""


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []
