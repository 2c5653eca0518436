"""The models that were found to need the fenced format."""

import hashlib
from contextlib import suppress
from pathlib import Path

from generalist.core import Provider

_VERSION = 1


class FencedModels:
    """Each is a file of its own, so that two terminals never overwrite each other's.

    A profile that cannot be read or written costs only the rounds that it takes to find out again.
    """

    def __init__(self, profile: Path) -> None:
        self._folder = profile / f"fenced-models-v{_VERSION}"

    def __contains__(self, provider: Provider) -> bool:
        with suppress(OSError):
            return self._path(provider).exists()
        return False

    def add(self, provider: Provider) -> None:
        with suppress(OSError):
            self._folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(0o700, exist_ok=True)
            self._path(provider).touch(0o600)

    def discard(self, provider: Provider) -> None:
        with suppress(OSError):
            self._path(provider).unlink()

    def _path(self, provider: Provider) -> Path:
        name = f"{provider.name} {provider.model}".encode(errors="replace")
        return self._folder / hashlib.sha256(name).hexdigest()[:32]
