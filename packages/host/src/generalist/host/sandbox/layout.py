"""What the sandbox allows where, whichever system enforces it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Layout:
    """The sandbox's rules for files, as plain data.

    Whatever is not named here can be read, and cannot be changed. No path has a link in it.
    """

    project: Path
    writable: bool
    """Whether the project can be changed."""
    temporary: Path
    """The folder that sandboxed programs have in place of /tmp."""
    protected: frozenset[Path]
    """Parts of the project that stay read-only."""
    hidden: frozenset[Path]
    """What cannot be read."""
    readable: frozenset[Path]
    """What can be read although it lies in something hidden, or in the host's /tmp."""

    @property
    def pinned(self) -> set[Path]:
        """Folders that cannot be renamed, since that would carry something out of its rule."""
        guarded = self.protected | self.hidden
        guarded -= set(self.project.parents)
        above = {folder for path in guarded for folder in path.parents}
        inside = (folder for folder in above if self.project in folder.parents)
        return {folder for folder in inside if guarded.isdisjoint((folder, *folder.parents))}
