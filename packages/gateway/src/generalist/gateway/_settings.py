"""The settings of jobs, and those that a job, a chat or a seat can choose for its session."""

from typing import Any, Literal

from generalist.core._internal import Effort, Policy, PositiveFloat, PositiveInt, Settings, setting


def _replacing(name: str) -> Any:
    return setting(default=None, description=f"In place of `[agent] {name}`.")


class AgentOverrides(Settings):
    """The `[agent]` settings that one session may have its own values for.

    A field that is `None` is left to the configuration. Each has the name that it has in
    `AgentSettings`, and values are copied by name. So to add a field here is enough for
    `[seats.NAME]`, jobs, chats and the autonomous mode to honour that setting.
    """

    provider: str | None = _replacing("provider")
    model: str | None = _replacing("model")
    effort: Effort | None = _replacing("effort")
    max_tokens: PositiveInt | None = _replacing("max_tokens")
    max_iterations: PositiveInt | None = _replacing("max_iterations")
    max_turn_seconds: PositiveFloat | None = _replacing("max_turn_seconds")
    max_turn_tokens: PositiveInt | None = _replacing("max_turn_tokens")
    max_turn_cost: PositiveFloat | None = _replacing("max_turn_cost")


class SessionSettings(AgentOverrides):
    """The rights, model and budgets of a session that the user is not at the keyboard for.

    A job stores these when it is made, so that it gains nothing from a later change of the
    configuration. The field names are part of that stored form.
    """

    policy: Policy = "scoped"
    allow: tuple[str, ...] = ()
    """The only allow rules that hold. Those of the configuration do not."""
    deny: tuple[str, ...] = ()
    """Added to the configuration's, as `hide` and `disabled` are."""
    hide: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    """The only folders that are granted. Those of the configuration are not."""
    hosts: tuple[str, ...] = ()
    """In place of `[policy] hosts`."""
    disabled: tuple[str, ...] = ()
    tool_format: Literal["native", "fenced"] | None = None
    environment: dict[str, str] | None = None
    """In place of the process's variables, apart from its API keys."""


DEFAULT_JOB_TIMEOUT = 3600.0


class JobSettings(Settings):
    """The `[jobs]` section."""

    url: str | None = setting(
        default=None,
        description="A PostgreSQL database that workers share, in place of SQLite in the profile.",
    )
    concurrency: int = setting(
        default=4, gt=0, le=64, description="How many jobs a worker runs at once."
    )
    timeout: float = setting(
        default=DEFAULT_JOB_TIMEOUT,
        gt=0,
        lt=1e9,
        description="The seconds after which a job is stopped, unless `--timeout` is given.",
    )
