"""What is remembered: each project's conversations as journals on disk, and their search."""

from generalist.archive._archive import FileArchive
from generalist.archive._scope import Scope

__all__ = ["FileArchive", "Scope"]
