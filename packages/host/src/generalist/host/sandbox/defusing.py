"""Making harmless the repositories that appear inside the fence, which no mount can cover."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from generalist.host.paths import opened, real

_LARGEST = 1 << 16
_HEADER = re.compile(r'\[(\w+)(?: "[^"\\]*")?\]')
_SETTING = re.compile(r"(\w+) = [^\\]*")
_PLAIN = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precomposeunicode)|extensions\.(objectformat|refstorage)|remote\.(url|fetch|tagopt)"
    r"|branch\.(remote|merge)|user\.(name|email)",
    re.IGNORECASE,
)


def defuse(marker: Path, project: Path, trusted: Collection[Path]) -> Iterator[str]:
    """Rename what could make Git run a program in the repository of this `.git`, and say so.

    The `trusted` Git folders are the user's own, which a new worktree may share.
    """
    folders = _git_folders(marker)
    if folders == {marker}:
        yield from (_move_aside(path, project) for path in _suspects(marker))
    elif not folders or any(
        not folder.is_relative_to(project) or _suspects(folder) for folder in folders - {*trusted}
    ):
        yield _move_aside(marker, project)


def _git_folders(marker: Path) -> set[Path]:
    """Where its hooks and config are. Empty if Git might find them somewhere else."""
    folder: Path | None = marker
    if marker.is_symlink() or not os.path.isdir(marker):  # noqa: PTH112 (Path's can raise.)
        folder = _follow(marker, "gitdir: ")
    if folder and os.path.lexists(folder / "commondir"):
        common = _follow(folder / "commondir", "")
        return {folder, common} if common else set()
    return {folder} if folder else set()


def _follow(file: Path, prefix: str) -> Path | None:
    if not (found := re.fullmatch(rf"{prefix}([^\s\0]+(?: [^\s\0]+)*)\n?", _text(file) or "")):
        return None
    target = file.parent / found[1]
    return None if any(map(os.path.islink, (target, *target.parents))) else real(target)


def _suspects(folder: Path) -> list[Path]:
    checks = {"config": _is_plain, "config.worktree": _is_plain, "hooks": _has_only_samples}
    present = (folder / name for name in checks if os.path.lexists(folder / name))
    return [path for path in present if not checks[path.name](path)]


def _has_only_samples(hooks: Path) -> bool:
    with suppress(OSError):
        return not hooks.is_symlink() and all(h.suffix == ".sample" for h in hooks.iterdir())
    return False


def _is_plain(config: Path) -> bool:
    """Only in the form that Git itself writes, so that it cannot read the file another way."""
    if (text := _text(config)) is None:
        return False
    section = ""
    for line in filter(None, (line.strip(" \t\r") for line in text.split("\n"))):
        if header := _HEADER.fullmatch(line):
            section = header[1]
        elif not ((key := _SETTING.fullmatch(line)) and _PLAIN.fullmatch(f"{section}.{key[1]}")):
            return False
    return True


def _text(file: Path) -> str | None:
    """All of a small, ordinary file."""
    with suppress(OSError):
        if file.is_file():
            with os.fdopen(os.open(file, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
                content = stream.read(_LARGEST) or b""
            return os.fsdecode(content) if len(content) < _LARGEST else None
    return None


def _move_aside(path: Path, project: Path) -> str:
    aside = f"{path.name}.untrusted-{os.urandom(4).hex()}"
    danger = f"{str(path.relative_to(project))!r}, in a new repository, could make Git run programs"
    try:
        with opened(path.parent) as folder:
            with suppress(OSError):  # The fenced side may have made the folder read-only.
                os.chmod(".", os.fstat(folder).st_mode & 0o7777 | 0o700, dir_fd=folder)
            os.rename(path.name, aside, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError as error:
        return f"{danger}, and could not be renamed ({error.strerror}). Check it before using Git."
    return f"{danger} outside the sandbox, so it was renamed to {aside}."
