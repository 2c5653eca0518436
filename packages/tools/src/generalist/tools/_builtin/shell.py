"""Running a shell command in another folder, or with other variables."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from generalist.core import ToolError
from generalist.tools._surroundings import require_project

Variables: TypeAlias = dict[str, str | None]
"""Changes to the environment. `None` removes a variable."""

_MOST_VARIABLE_BYTES = 100_000
_CHANGE_FOLDER = (
    'cd -- "$1" || { echo "Nothing ran. Give cwd a folder that exists."; exit 1; }; '
    'shift; exec "$@"'
)


def shell_launcher(shell: str, project: Path, cwd: str, env: Variables | None) -> list[str]:
    """The words that start `shell` in the folder `cwd` with the changes `env`.

    Programs make both changes as they start, which is inside any sandbox. So a path means what it
    does to scripts, and no variable reaches the sandbox's own program.
    """
    require_project(project)
    if "\0" in cwd:
        raise ToolError("cwd cannot hold a NUL character. Take it out.")
    words = [*_with_variables(env), shell] if env else [shell]
    folder = project / os.path.expanduser(cwd)  # noqa: PTH111 (that of `Path` may raise)
    if folder == project:
        return words
    return [shell, "-c", _CHANGE_FOLDER, "bash", str(folder), *words]


def _with_variables(changes: Mapping[str, str | None]) -> list[str]:
    removals = []
    settings = []
    for name, value in changes.items():
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise ToolError(
                f"The variable {name[:60]!r} cannot be set. "
                "Give it a name with no `=`, and leave out NUL characters."
            )
        if value is None:
            removals += ["-u", name]
        else:
            settings.append(f"{name}={value}")
    if sum(len(os.fsencode(word)) for word in removals + settings) > _MOST_VARIABLE_BYTES:
        raise ToolError(
            f"Variables for a command hold up to {_MOST_VARIABLE_BYTES:,} bytes. Use a file."
        )
    return ["/usr/bin/env", *removals, "--", *settings]
