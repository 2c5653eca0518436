"""The `[memory]` section of the configuration."""

from typing import Literal

from generalist.core._internal import Settings, setting


class MemorySettings(Settings):
    """The `[memory]` section. Capture is not here: `/memory resume` turns it on for one scope."""

    recall: Literal["off", "auto"] = setting(
        default="off",
        description="`auto` adds this scope's best matches to each prompt, as an untrusted note.",
    )
    recall_limit: int = setting(
        default=3, ge=1, le=10, description="How many episodes one such note may hold."
    )
