"""What a WASM tool may reach. A manifest can ask, and only the user can grant."""

import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from generalist.core import ConfigError
from generalist.core._internal import KEY_VARIABLES
from generalist.tools._custom.hooks.documents import table

_HOST = re.compile(r"([a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:[0-9]{1,5})?")


@dataclass(frozen=True)
class Grants:
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    host: tuple[str, ...] = ()

    @classmethod
    def parse(cls, given: object) -> "Grants":
        kinds = {}
        for kind, value in table(given, ("read", "write", "env", "host")).items():
            values = value if isinstance(value, list | tuple) else [value]
            if not all(isinstance(each, str) and each and "\0" not in each for each in values):
                raise ConfigError(f"{kind} must be a list of names, and not {value!r}")
            kinds[kind] = tuple(dict.fromkeys(values))
        return cls(**kinds)

    def settled(self, cwd: Path) -> "Grants":
        """Fit to be stored: each folder exists, and is the same one from any project."""
        hosts = tuple(host.lower() for host in self.host)
        if wrong := [host for host in hosts if not _HOST.fullmatch(host)]:
            raise ConfigError(f"{wrong[0]} is not a host. Write it as example.com or HOST:PORT.")
        if keys := KEY_VARIABLES.intersection(self.env):
            raise ConfigError(f"{min(keys)} is one of generalist's own keys, which no plugin gets.")
        read, write = (tuple(_folder(cwd, n) for n in names) for names in (self.read, self.write))
        return replace(self, read=read, write=write, host=hosts)

    def as_json(self) -> dict[str, list[str]]:
        return {kind: list(values) for kind, values in asdict(self).items() if values}


def _folder(cwd: Path, name: str) -> str:
    folder = (cwd / (Path.home() / name[2:] if name.startswith("~/") else name)).resolve()
    if not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder. Make it first, or grant another.")
    return str(folder)
