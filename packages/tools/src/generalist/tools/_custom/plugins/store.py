"""The profile's `plugins` folder: `NAME/` holds a plugin, and `NAME.grants.json` its grants."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from generalist.core import ConfigError
from generalist.host.files import make_private_folder, scratch_folder
from generalist.tools._custom.plugins.manifest import (
    MANIFEST,
    Grants,
    PluginManifest,
    read_manifest,
)
from generalist.tools._custom.toml_files import FORMAT, read_text, write_text

_MOST_MODULE_BYTES = 200_000_000


class Plugin(NamedTuple):
    """An installed WASM plugin, with what the user granted it."""

    manifest: PluginManifest
    grants: Grants
    cache: Path
    """Where its compiled code is kept."""


class PluginStore:
    """Installs, reads and removes the WASM plugins of a profile.

    A plugin's grants and compiled code are kept beside its folder and not in it. So a folder that
    somebody copies in by hand brings no grants, and no machine code that would escape the limits.
    """

    def __init__(self, profile: Path) -> None:
        self._folder = profile / "plugins"

    def names(self) -> list[str]:
        return sorted(path.name for path in self._folder.glob("[!.]*") if path.is_dir())

    def read(self, name: str) -> Plugin:
        """Raises `ConfigError`."""
        try:
            manifest = read_manifest(self._folder / name)
        except OSError as error:
            raise ConfigError(f"{error}.") from None
        if manifest.name != name:
            raise ConfigError(
                f"{self._folder / name} must be named {manifest.name}, as its tool is."
            )
        return Plugin(manifest, self._grants(name), self._cache(name))

    @contextmanager
    def installing(self, manifest: PluginManifest, grants: Grants) -> Iterator[Plugin]:
        """Copy a plugin in, and give the block that copy to check.

        If the block does not raise, the copy replaces any plugin of the same name.
        """
        source = manifest.module
        if not source.is_file() or source.stat().st_size > _MOST_MODULE_BYTES:
            raise ConfigError(f"{source} must be there, and under 200 MB. Build the module first.")
        make_private_folder(self._folder)
        with scratch_folder(self._folder) as scratch:
            staged = scratch / "new"
            target = self._folder / manifest.name
            write_text(staged / MANIFEST, manifest.text)
            copy = read_manifest(staged)
            copy.module.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy.module)
            yield Plugin(copy, grants, self._cache(manifest.name))
            # In this order, a crash never leaves one module with the grants of another.
            self._grants_file(manifest.name).unlink(missing_ok=True)
            if target.exists():
                target.rename(scratch / "old")
            staged.rename(target)
        record = {"format": FORMAT, "grants": grants.as_json()}
        write_text(self._grants_file(manifest.name), json.dumps(record, indent=2) + "\n")

    def remove(self, name: str) -> None:
        self._grants_file(name).unlink(missing_ok=True)
        self._cache(name).unlink(missing_ok=True)
        with scratch_folder(self._folder) as scratch:
            (self._folder / name).rename(scratch / "old")

    def _grants_file(self, name: str) -> Path:
        return self._folder / f"{name}.grants.json"

    def _cache(self, name: str) -> Path:
        return self._folder / f"{name}.compiled"

    def _grants(self, name: str) -> Grants:
        path = self._grants_file(name)
        if not path.exists():
            return Grants()
        try:
            record = json.loads(read_text(path))
            if not isinstance(record, dict) or record.get("format") != FORMAT:
                raise ConfigError(f"it is not of format {FORMAT}")
            return Grants.parse(record.get("grants"))
        except (ConfigError, ValueError) as error:
            raise ConfigError(f"{path}: {error}. Install the plugin again.") from None
