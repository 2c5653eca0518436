"""Where each subject is, in a form that can be sent to another process."""

import pkgutil
from dataclasses import dataclass
from pathlib import Path

from .subject import Subject


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    address: str
    """`module:name`. It is imported late, so that a fault can be put in first."""
    specs: Path = Path("specs")

    @property
    def subject(self) -> Subject:
        subject: Subject = pkgutil.resolve_name(self.address)
        return subject


TARGETS = (
    Target("Runtime", "generalist.conformance._runtime.subject:RUNTIME"),
    Target("Memory", "generalist.conformance._remembering.memory:MEMORY"),
    Target("ArchiveScope", "generalist.conformance._remembering.scopes:ARCHIVE_SCOPE"),
)
