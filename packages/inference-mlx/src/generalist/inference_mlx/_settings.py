"""The `[embedded]` section of the configuration."""

from typing import Literal

from generalist.core._internal import NonNegativeInt, Settings, setting


class EngineSettings(Settings):
    """The `[embedded]` section."""

    speculation: Literal["auto", "mtp", "draft", "ngram", "off"] = setting(
        default="auto", description="What guesses ahead. It changes only the speed."
    )
    draft_model: str | None = setting(
        default=None, description="A small model with the same tokenizer, to guess ahead."
    )
    temperature: float | None = setting(
        default=None,
        ge=0,
        le=2,
        example=0.6,
        description="0 always takes the likeliest token. It outranks the model's own.",
    )
    top_k: NonNegativeInt | None = setting(
        default=None,
        example=20,
        description="Sample among this many of the likeliest tokens, or 0 for all. It outranks "
        "the model's own.",
    )
    top_p: float | None = setting(
        default=None,
        gt=0,
        le=1,
        example=0.95,
        description="Sample among the likeliest tokens that make up this probability. It outranks "
        "the model's own.",
    )
    prefill_chunk: int = setting(
        default=64, ge=1, le=8192, description="Prompt tokens read between checks for Ctrl+C."
    )
    checkpoint_megabytes: NonNegativeInt = setting(
        default=8192, description="Disk space for prompts already read. 0 keeps none."
    )
    checkpoint_memory_megabytes: NonNegativeInt = setting(
        default=4096,
        description="The most memory for earlier and other conversations.",
    )
