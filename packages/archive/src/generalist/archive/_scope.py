"""Whose conversations these are."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True, slots=True)
class Scope:
    """A set of conversations that is kept apart from every other."""

    id: str
    """The name of its folder, which never changes."""
    label: str
    """What to call it for the user."""

    @classmethod
    def project(cls, root: Path) -> Self:
        """The scope of a worktree root or directory, however the path to it is spelt."""
        root = Path(os.path.realpath(root))
        name = "-".join(re.findall(r"[A-Za-z0-9_]+", root.name))[:40] or "project"
        digest = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        return cls(f"{name}-{digest}", str(root))

    @classmethod
    def shared(cls) -> Self:
        """The one scope that belongs to no project."""
        return cls("global", "global")
