"""The sandbox on Linux: the options for bubblewrap."""

import os
import platform
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from generalist.host.paths import opened
from generalist.host.sandbox import seccomp
from generalist.host.sandbox.layout import Layout

TMP = Path("/tmp")
INSTALL = (
    "Install it: `sudo apt install bubblewrap`, `sudo dnf install bubblewrap` "
    "or `sudo pacman -S bubblewrap`."
)
REMEDY = (
    "It needs an up-to-date bubblewrap, and user namespaces: "
    "`sudo sysctl kernel.unprivileged_userns_clone=1 user.max_user_namespaces=15000`. "
    "On Ubuntu 24.04 and later, AppArmor must allow them: `sudo apt install apparmor-profiles && "
    "sudo apparmor_parser /usr/share/apparmor/extra-profiles/bwrap-userns-restrict`. "
    "A container must be started with them allowed."
)
# No --new-session, since a `Child` has no terminal already. No --die-with-parent, which would end
# a command's background jobs with it: the group's watchdog does that when we are gone.
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)


class Bubblewrap:
    """Turns a `Layout` into the options for one start of bubblewrap.

    The options refer to `descriptors`, which must be passed to it. They close with `stack`.
    """

    def __init__(self, layout: Layout, stack: ExitStack) -> None:
        self.descriptors: list[int] = []
        self._layout = layout
        self._stack = stack
        self._emptied: list[Path] = []

    def options(self, cwd: Path, variables: Mapping[str, str]) -> list[str]:
        options = [*_ISOLATION, "--bind", str(self._layout.temporary), str(TMP)]
        # The rule for the longer path is mounted later, and so wins.
        for path, mount in sorted(dict(self._mounts()).items()):
            options += [*mount, str(path)]
        for folder in self._emptied:
            options += ["--remount-ro", str(folder)]
        for name, value in variables.items():
            options += ["--setenv", name, value]
        return [*options, "--seccomp", self._seccomp_filter(), "--chdir", str(cwd), "--"]

    def _mounts(self) -> Iterator[tuple[Path, Sequence[str]]]:
        layout = self._layout
        shown = {layout.project, *layout.readable}
        # The way to what lies in the host's /tmp must not be one that a script can redirect.
        entrances = {TMP / path.parts[2] for path in shown if TMP in path.parents}
        for entrance in entrances:
            if (layout.temporary / entrance.name).is_symlink():
                raise OSError(f"{entrance} has been replaced by a link inside the sandbox")
        yield from map(self._empty, entrances - shown)
        for path in layout.readable:
            yield path, ("--ro-bind-try", str(path))
        yield layout.project, ("--bind" if layout.writable else "--ro-bind", str(layout.project))
        if layout.writable:
            yield from (self._bind("--bind-fd", path) for path in layout.pinned)
            yield from (self._bind("--ro-bind-fd", path) for path in layout.protected)
        for path in _to_cover(layout):
            if path.is_dir():
                yield self._empty(path)
            else:
                yield path, ("--ro-bind", os.devnull)

    def _empty(self, folder: Path) -> tuple[Path, Sequence[str]]:
        self._emptied.append(folder)
        return folder, ("--tmpfs",)

    def _bind(self, option: str, path: Path) -> tuple[Path, Sequence[str]]:
        """Mount by descriptor. By name, a running script could swap in a link to the outside."""
        descriptor = self._stack.enter_context(opened(path))
        if stat.S_ISLNK(os.fstat(descriptor).st_mode):
            raise OSError(f"{path} has just been replaced by a link")
        self.descriptors.append(descriptor)
        return path, (option, str(descriptor))

    def _seccomp_filter(self) -> str:
        outlet, inlet = os.pipe()
        self._stack.callback(os.close, outlet)
        with os.fdopen(inlet, "wb") as pipe:
            pipe.write(seccomp.program(platform.machine()))
        self.descriptors.append(outlet)
        return str(outlet)


def has_gaps(layout: Layout, pid: int) -> bool:
    """Whether a running sandbox lacks a mount. One is lost when the host replaces its file."""
    try:
        table = Path(f"/proc/{pid}/mountinfo").read_bytes()
    except OSError:
        return True
    mounted = {_mount_point(line) for line in table.splitlines()}
    return not mounted.issuperset([*layout.protected, *_to_cover(layout)])


def _mount_point(line: bytes) -> Path:
    """It is the fifth field, in which a space and the like are written as octal escapes."""
    escaped = line.split(b" ")[4]
    plain = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)
    return Path(os.fsdecode(plain))


def _to_cover(layout: Layout) -> list[Path]:
    """The hidden paths that need a mount over them, because they would otherwise show."""
    return [path for path in layout.hidden if os.path.lexists(path) and _is_in_view(path, layout)]


def _is_in_view(path: Path, layout: Layout) -> bool:
    for folder in path.parents:
        if folder in layout.hidden or folder == TMP:
            return False
        if folder == layout.project or folder in layout.readable:
            break
    return path != TMP
