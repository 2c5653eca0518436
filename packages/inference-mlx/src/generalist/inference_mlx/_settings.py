"""The `[embedded]` section of the configuration."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from generalist.core._internal import Settings


class EngineSettings(Settings):
    """The `[embedded]` section."""

    speculation: Literal["auto", "mtp", "draft", "ngram", "off"] = Field(
        default="auto", description="What guesses ahead. It changes the speed, never the answer."
    )
    draft_model: str | None = Field(
        default=None, description="A small model with the same tokenizer, to guess ahead."
    )
    temperature: float = Field(
        default=0.0, ge=0, le=2, description="0 always takes the likeliest token."
    )
    prefill_chunk: int = Field(
        default=64, ge=1, le=8192, description="Prompt tokens read between checks for Ctrl+C."
    )
    checkpoint_megabytes: NonNegativeInt = Field(
        default=2048, description="Disk space for system prompts already read. 0 keeps none."
    )
