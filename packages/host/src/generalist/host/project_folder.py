"""Noticing that the folder that the agent works in has gone."""

from pathlib import Path

from generalist.core import ToolError


def require_project(cwd: Path) -> None:
    """Raise `ToolError` if it is missing. Making it again would part new work from the old."""
    if not cwd.is_dir():
        raise ToolError(
            f"Nothing was done, because the project folder {cwd} does not exist. "
            "It was renamed, moved or deleted. Tell the user to put it back, "
            "or to start the agent again where the project now is."
        )
