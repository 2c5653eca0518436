"""The `[repl]` section of the configuration."""

from generalist.core._internal import Settings, setting


class ReplSettings(Settings):
    """The `[repl]` section."""

    vi_keys: bool = setting(
        default=False, description="Edit the prompt with vi's keys. Ctrl+C then interrupts."
    )
