"""The `[agent]` and `[policy]` sections of the configuration."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from generalist.core._gate.permissions import Policy


class Settings(BaseModel):
    """The base of every configuration section."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class AgentSettings(Settings):
    """The `[agent]` section."""

    provider: str | None = Field(default=None, description="Where the model runs.")
    model: str | None = Field(default=None, description="The provider's id for the model.")
    max_tokens: PositiveInt | None = Field(
        default=None, description="A ceiling on the tokens of one reply."
    )
    max_iterations: PositiveInt = Field(
        default=200, description="The most replies that one turn may take."
    )
    context_window: PositiveInt | None = Field(
        default=None, description="The model's window in tokens, taken as 128,000 when unknown."
    )
    code_mode: bool = Field(
        default=True, description="Offer `python` alone. When false, offer each tool directly."
    )
    tool_format: Literal["native", "fenced"] = Field(
        default="native", description="`fenced` takes a fenced Python block as the call."
    )


class PolicySettings(Settings):
    """The `[policy]` section."""

    mode: Policy = Field(default="standard", description="When to ask before a call runs.")
