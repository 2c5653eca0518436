"""The `[plugins]` section."""

from fnmatch import fnmatchcase

from pydantic import Field

from generalist.core._internal import Settings
from generalist.tools._custom.toml_files import plain_key


class PluginSettings(Settings):
    """The `[plugins]` section."""

    disabled: tuple[str, ...] = Field(
        default=(), description="Names or globs of WASM plugins and Python extensions not to load."
    )
    timeout: float = Field(
        default=30, gt=0, le=3_600, description="The seconds that one call of a WASM tool may take."
    )
    memory_mb: int = Field(
        default=256, gt=0, le=4_096, description="The memory of a WASM tool, in MiB."
    )
    output_kb: int = Field(
        default=1_000, gt=0, le=64_000, description="The most that a WASM tool may print, in kB."
    )

    def disables(self, name: str) -> bool:
        return any(fnmatchcase(plain_key(name), plain_key(pattern)) for pattern in self.disabled)
