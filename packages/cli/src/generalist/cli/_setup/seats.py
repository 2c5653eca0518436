"""A `[seats.NAME]` section: a policy, rules, a model and budgets under one name."""

from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt

from generalist.core._internal import Effort, Policy, Settings


def _replacing(setting: str) -> Any:
    return Field(default=None, description=f"In place of `{setting}`.")


def _joining(setting: str) -> Any:
    return Field(default=(), description=f"Added to `{setting}`.")


class SeatSettings(Settings):
    """What `--seat NAME` changes. What it leaves out stays as the rest of the file has it."""

    policy: Policy | None = _replacing("[policy] mode")
    allow: tuple[str, ...] = _joining("[policy] allow")
    deny: tuple[str, ...] = _joining("[policy] deny")
    hide: tuple[str, ...] = _joining("[policy] hide")
    provider: str | None = _replacing("[agent] provider")
    model: str | None = _replacing("[agent] model")
    effort: Effort | None = _replacing("[agent] effort")
    max_tokens: PositiveInt | None = _replacing("[agent] max_tokens")
    max_iterations: PositiveInt | None = _replacing("[agent] max_iterations")
    max_turn_seconds: PositiveFloat | None = _replacing("[agent] max_turn_seconds")
    max_turn_tokens: PositiveInt | None = _replacing("[agent] max_turn_tokens")
    max_turn_cost: PositiveFloat | None = _replacing("[agent] max_turn_cost")
