"""Where the built-in extensions work."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from generalist.host.sandbox.sandbox import Sandbox


@dataclass(frozen=True)
class Surroundings:
    """Where the built-in extensions work. No folder need exist yet."""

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
    """What holds background processes and programs, while it is on."""
