"""What the gateway needs from the program that wires it: a way to open sessions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from pydantic import PositiveFloat, PositiveInt

from generalist.core import Agent, Archive, Extension, Session
from generalist.core._internal import Effort, JsonObject, Policy, Settings

if TYPE_CHECKING:
    from generalist.gateway._planning.tools import Planning


class Seat(Settings):
    """The rights, model and budgets of a session. What is `None` is left to the configuration."""

    policy: Policy = "scoped"
    allow: tuple[str, ...] = ()
    """The only allow rules that hold."""
    deny: tuple[str, ...] = ()
    """Added to the configuration's, as `hide` and `disabled` are."""
    hide: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()
    provider: str | None = None
    model: str | None = None
    effort: Effort | None = None
    tool_format: Literal["native", "fenced"] | None = None
    max_tokens: PositiveInt | None = None
    max_iterations: PositiveInt | None = None
    max_turn_seconds: PositiveFloat | None = None
    max_turn_tokens: PositiveInt | None = None
    max_turn_cost: PositiveFloat | None = None
    environment: dict[str, str] | None = None
    """In place of the process's variables, apart from its API keys."""


@dataclass(frozen=True, slots=True)
class Opened:
    """A session that has not been started, and its agent. Closing the session closes both."""

    session: Session
    agent: Agent
    planning: "Planning | None" = None
    """Its tools for jobs and schedules, which a chat tells whose request they are serving."""

    @property
    def conversation_id(self) -> str:
        """Known even before anything is stored. Commands such as `/clear` change it."""
        journal = self.agent.conversation.journal
        return journal.id if journal else ""


class Sessions(Protocol):
    """Opens any number of sessions in one process."""

    async def open(
        self,
        cwd: Path,
        seat: Seat | None = None,
        *,
        resume: str | None = None,
        extensions: Sequence[Extension] = (),
        servers: Mapping[str, JsonObject] | None = None,
        chat: str = "",
    ) -> Opened:
        """A session that works in `cwd`. With no `seat`, it has the user's own rights.

        `resume` is a conversation's id. `servers` are more MCP servers, as `mcp.json` has them.
        A `chat`, as CHANNEL:ID, has a scope of its own, and gets the results of its jobs.
        Raises `ConfigError`, `NotStored` or `StorageError`.
        """
        ...

    def archive(self, cwd: Path) -> Archive:
        """The conversations that belong to `cwd`. The caller closes it."""
        ...
