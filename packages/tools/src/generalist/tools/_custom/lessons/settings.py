"""Whether there are lessons, and how much of the prompt they may take."""

from pydantic import Field

from generalist.core._internal import Settings


class LessonSettings(Settings):
    """The `[lessons]` section."""

    enabled: bool = Field(
        default=False, description="Let the agent propose lessons, and apply those that are kept."
    )
    max_chars: int = Field(
        default=4_000,
        ge=200,
        le=100_000,
        description="How many characters of lessons the system prompt may hold.",
    )
