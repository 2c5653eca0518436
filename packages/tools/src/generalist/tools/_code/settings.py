"""The `[kernel]` section of the configuration."""

from pydantic import Field

from generalist.core._internal import Settings


class KernelSettings(Settings):
    """The `[kernel]` section."""

    persistent: bool = Field(
        default=True,
        description="Keep variables between scripts. When false, each gets a fresh process.",
    )
    python: str = Field(
        default="",
        pattern=r"^[^\x00]*$",
        description="The Python (3.11 or newer) that runs scripts: a path from the project folder, "
        "such as .venv/bin/python, or a name on PATH. By default, generalist's own.",
    )
    timeout: float = Field(
        default=600,
        gt=0,
        allow_inf_nan=False,
        description="The seconds that one script may run, not counting waits for the user, "
        "a subagent or a tool with its own timeout.",
    )
