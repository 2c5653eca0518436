"""Names that the other packages of this workspace use. They are no promise to library users."""

from generalist.archive._memory.memory import MemorySettings

__all__ = ["MemorySettings"]
