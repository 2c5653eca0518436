"""The `[kernel]` section of the configuration."""

from pydantic import Field

from generalist.core import Settings


class KernelSettings(Settings):
    """The `[kernel]` section."""

    persistent: bool = Field(
        default=True,
        description="Keep variables between scripts. When false, each gets a fresh process.",
    )
    timeout: float = Field(
        default=600,
        gt=0,
        allow_inf_nan=False,
        description="The seconds that one script may run, not counting waits for the user.",
    )
