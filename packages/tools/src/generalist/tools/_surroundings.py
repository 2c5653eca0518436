"""Where the built-in extensions work."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from generalist.core import ToolError
from generalist.core._internal import record
from generalist.host.sandbox.sandbox import Sandbox


@record
class Surroundings:
    """The folders, variables and sandbox that a built-in extension is given to work with.

    No folder need exist yet.
    """

    cwd: Path
    profile: Path
    """The user's own folder, such as `~/.generalist`."""
    scope: Path
    """A folder for what belongs to this project alone."""
    environment: Mapping[str, str] | None = field(default=None, repr=False)
    """What commands inherit, less provider keys. By default, ours."""
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Where to look up keys and settings. They are never passed on whole."""
    sandbox: Sandbox | None = None
    """Confines background processes and programs, while it is on."""
    repository: Path | None = None
    """A folder for notes and lessons, which the project's worktrees share. By default, `scope`."""

    @property
    def notes_folder(self) -> Path:
        return self.repository or self.scope


def require_project(cwd: Path) -> None:
    """Raise `ToolError` if the project's folder is missing.

    Making the folder again would be worse: new work would be in one place, and old in another.
    """
    if not cwd.is_dir():
        raise ToolError(
            f"Nothing was done, because the project folder {cwd} does not exist. "
            "It was renamed, moved or deleted. Tell the user to put it back, "
            "or to start the agent again where the project now is."
        )
