"""The `[agent]` and `[policy]` sections of the configuration."""

from typing import Annotated, Literal

from generalist.core._budget import Budget
from generalist.core._gate.policies import Policy
from generalist.core._limits import After, Limits, NonNegativeInt, PositiveFloat, PositiveInt
from generalist.core._loop.model import ContextPolicy
from generalist.core._messages import Effort
from generalist.core._settings import Settings, setting

_Share = Annotated[float, Limits(ge=0, le=100), After(lambda n: n / 100 if n > 1 else n)]


class AgentSettings(Settings):
    """The `[agent]` section."""

    provider: str | None = setting(default=None, description="Where the model runs.")
    model: str | None = setting(default=None, description="The provider's id for the model.")
    max_tokens: PositiveInt | None = setting(
        default=None, description="A ceiling on the tokens of one reply."
    )
    effort: Effort | None = setting(
        default=None, description="How hard the model reasons. Unset, its server decides."
    )
    fallback_models: tuple[str, ...] = setting(
        default=(), description="Tried in order when the model fails: `MODEL` or `PROVIDER MODEL`."
    )
    max_healing_attempts: NonNegativeInt = setting(
        default=3, description="How often in a row the model may repair a call that could not run."
    )
    max_iterations: PositiveInt = setting(
        default=200, description="The most replies that one turn may take."
    )
    max_turn_seconds: PositiveFloat | None = setting(
        default=None, description="The most time that one turn may take, checked between rounds."
    )
    max_turn_tokens: PositiveInt | None = setting(
        default=None, description="The most input and output tokens that one turn may use."
    )
    max_turn_cost: PositiveFloat | None = setting(
        default=None, description="The most that one turn may cost, in estimated US dollars."
    )
    max_goal_turns: PositiveInt = setting(
        default=100, description="A goal pauses after this many turns without a prompt from you."
    )
    max_goal_cost: PositiveFloat = setting(
        default=20, description="Or once those turns have cost this many estimated US dollars."
    )
    context_window: PositiveInt | None = setting(
        default=None,
        description="A cap on the window in tokens. One that cannot be discovered is 128,000.",
    )
    context_soft_cap_tokens: NonNegativeInt = setting(
        default=150_000, description="Summarise older messages past this many tokens. 0 is off."
    )
    context_soft_cap_percent: _Share = setting(
        default=0.8, description="Or past this share of the window, as 0.8 or 80. 0 is off."
    )
    context_hard_cap_tokens: NonNegativeInt = setting(
        default=0, description="Never send a request of more tokens than this. 0 is off."
    )
    context_hard_cap_percent: _Share = setting(
        default=0.95, description="Or of more than this share of the window. 0 is off."
    )
    context_keep_tokens: NonNegativeInt = setting(
        default=20_000, description="How much stays word for word: a third of the soft cap at most."
    )
    code_mode: bool = setting(
        default=True, description="Offer `python` alone. When false, offer each tool directly."
    )
    tool_format: Literal["native", "fenced"] = setting(
        default="native", description="`fenced` takes a fenced Python block as the call."
    )

    @property
    def budget(self) -> Budget:
        return Budget(
            self.max_iterations,
            self.max_turn_seconds,
            self.max_turn_tokens,
            self.max_turn_cost,
            healing_attempts=self.max_healing_attempts,
            wrap_up=self.max_turn_cost is None,
            goal_turns=self.max_goal_turns,
            goal_dollars=self.max_goal_cost,
        )

    @property
    def context(self) -> ContextPolicy:
        return ContextPolicy(
            self.context_window or ContextPolicy().window,
            self.context_soft_cap_tokens,
            self.context_soft_cap_percent,
            self.context_hard_cap_tokens,
            self.context_hard_cap_percent,
            self.context_keep_tokens,
        )


class PolicySettings(Settings):
    """The `[policy]` section."""

    mode: Policy = setting(default="standard", description="When to ask before a call runs.")
    allow: tuple[str, ...] = setting(
        default=(), description="Calls that run unasked, as in `bash: git status*`."
    )
    deny: tuple[str, ...] = setting(
        default=(), description="Calls that never run, under any policy."
    )
    hide: tuple[str, ...] = setting(
        default=(), description="Globs that the file tools and the sandbox cannot read."
    )
    folders: tuple[str, ...] = setting(
        default=(), description="More folders in which the agent works as in the project."
    )
    hosts: tuple[str, ...] = setting(
        default=(), description="Hosts that the sandbox reaches unasked."
    )


def _one_name_each(listed: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(None, (name.strip() for each in listed for name in each.split(","))))


class ToolsSettings(Settings):
    """The `[tools]` section."""

    disabled: Annotated[tuple[str, ...], After(_one_name_each)] = setting(
        default=(), description="Tools or families not to offer, by name or glob."
    )
