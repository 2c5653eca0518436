"""The `[skills]` section of the configuration."""

import os
from pathlib import Path

from pydantic import Field

from generalist.core._internal import Settings


class SkillSettings(Settings):
    """The `[skills]` section."""

    root_dir: str = Field(
        default="skills",
        pattern=r"^[^\x00]*$",
        description="The folder of your own skills. A relative path starts from the profile.",
    )
    autoload: bool = Field(
        default=True,
        description="List the skills in the system prompt. When false, `/skill NAME` still works.",
    )

    def folder(self, profile: Path) -> Path:
        """Where the user's own skills are. It need not exist."""
        return profile / os.path.expanduser(self.root_dir.strip() or "skills")  # noqa: PTH111
