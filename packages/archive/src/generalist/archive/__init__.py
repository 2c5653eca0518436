"""What is remembered: each project's conversations, its episodic memory, and their search."""

from generalist.archive._archive import FileArchive
from generalist.archive._memory.episode import Episode
from generalist.archive._memory.memory import Memory, MemorySettings
from generalist.archive._scope import Scope

__all__ = ["Episode", "FileArchive", "Memory", "MemorySettings", "Scope"]
