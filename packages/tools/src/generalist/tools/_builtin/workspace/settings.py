"""The `[checks]` section of the configuration."""

from typing import Annotated

from pydantic import AfterValidator, Field

from generalist.core._internal import Settings


def _has_both_parts(check: str) -> str:
    pattern, _, command = check.partition(":")
    if not (pattern.strip() and command.strip()):
        raise ValueError('write each as "GLOB: COMMAND", as in "*.js: node --check"')
    return check


class CheckSettings(Settings):
    """The `[checks]` section."""

    commands: tuple[Annotated[str, AfterValidator(_has_both_parts)], ...] = Field(
        default=(),
        description="Checks for files that a call changed, as in `*.js: node --check`. "
        "The file's path is added to the command.",
    )
