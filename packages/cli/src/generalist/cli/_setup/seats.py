"""A `[seats.NAME]` section: a policy, rules, a model and budgets under one name."""

from typing import Any

from pydantic import Field

from generalist.core._internal import Policy, Settings
from generalist.gateway._internal import AgentOverrides


def _joining(setting: str) -> Any:
    return Field(default=(), description=f"Added to `{setting}`.")


class _PolicyOverrides(Settings):
    policy: Policy | None = Field(default=None, description="In place of `[policy] mode`.")
    allow: tuple[str, ...] = _joining("[policy] allow")
    deny: tuple[str, ...] = _joining("[policy] deny")
    hide: tuple[str, ...] = _joining("[policy] hide")


class SeatSettings(AgentOverrides, _PolicyOverrides):
    """What `--seat NAME` changes. What it leaves out stays as the rest of the file has it."""
