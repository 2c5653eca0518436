"""The `[repl]` section of the configuration."""

from pydantic import Field

from generalist.core._internal import Settings


class ReplSettings(Settings):
    """The `[repl]` section."""

    vi_keys: bool = Field(
        default=False, description="Edit the prompt with vi's keys. Ctrl+C then interrupts."
    )
