"""The `[gateway]` section."""

from pydantic import Field

from generalist.core._internal import Settings


class GatewaySettings(Settings):
    """The `[gateway]` section."""

    answer_seconds: float = Field(
        default=300, gt=0, lt=1e9, description="How long a question waits before it counts as no."
    )
    idle_seconds: float = Field(
        default=600, ge=0, lt=1e9, description="How long a quiet chat keeps its Python kernel."
    )
