"""Which paths Git tracks. No ignore rule applies to those."""

import os
import subprocess
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from generalist.host.git import git_command
from generalist.host.sandbox.paths import find_outside

_MOST_SECONDS = 10


class TrackedPaths:
    """What Git tracks under `folder`. Git is run once, and only if there is a question for it."""

    def __init__(self, cwd: Path, folder: Path) -> None:
        self._cwd = cwd
        self._folder = folder
        self._folder_length = len(str(folder).rstrip("/")) + 1
        self.failure = ""
        """Why Git could not be asked, in which case nothing counts as tracked."""

    def __contains__(self, path: str) -> bool:
        """Whether the absolute `path` is tracked, or is a folder that holds something tracked."""
        name = os.fsencode(path[self._folder_length :])
        as_folder = name + b"/"
        return self._first_from(name) == name or self._first_from(as_folder).startswith(as_folder)

    def __iter__(self) -> Iterator[str]:
        """The tracked files, by their paths from the folder."""
        return map(os.fsdecode, self._names)

    def _first_from(self, name: bytes) -> bytes:
        index = bisect_left(self._names, name)
        return self._names[index] if index < len(self._names) else b""

    @cached_property
    def _names(self) -> list[bytes]:
        """The paths from the folder, which Git keeps sorted."""
        if not any(os.path.lexists(p / ".git") for p in (self._folder, *self._folder.parents)):
            return []
        program = find_outside(self._cwd, "git", os.environ.get("PATH"))
        if not program:
            self.failure = "git is not on the PATH"
            return []
        # A variable such as GIT_DIR, which a Git hook inherits, would name another repository.
        environment = {k: v for k, v in os.environ.items() if k in ("HOME", "XDG_CONFIG_HOME")}
        try:
            finished = subprocess.run(
                [*git_command(program, str(self._folder)), "ls-files", "-z"],
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_MOST_SECONDS,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired):
            self.failure = "git did not answer"
            return []
        if finished.returncode and b"not a git repository" not in finished.stderr:
            self.failure = finished.stderr.decode(errors="replace").partition("\n")[0][:200]
        return finished.stdout.split(b"\0")[:-1]
