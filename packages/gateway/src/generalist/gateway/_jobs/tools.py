"""Schedules and the board, as tools. A job never has more rights than the session that made it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from generalist.core import Extension, GeneralistError, Tool, ToolContext, ToolError, tool
from generalist.core._internal import POLICIES, Policy
from generalist.gateway._extras import how_to_install
from generalist.gateway._settings import SessionSettings

if TYPE_CHECKING:  # Every session offers these tools, and few call them.
    from generalist.gateway._jobs.board import Board
    from generalist.gateway._jobs.client import Jobs
    from generalist.gateway._jobs.job import JobRequest
    from generalist.gateway._jobs.schedules import Schedules

_T = TypeVar("_T")
_CRON = ("cron_add", "cron_list", "cron_pause", "cron_remove")
_KANBAN = ("kanban_add", "kanban_list", "kanban_move", "kanban_remove", "kanban_run")
_MAKE_JOBS = ("cron_add", "kanban_run")
_IN_THE_SANDBOX = "Yes, inside the sandbox"


def is_made_by_a_tool(request: "JobRequest") -> bool:
    """Such a job is known by the tools that it lacks: unlike the owner's, it cannot make jobs."""
    return set(_MAKE_JOBS) <= set(request.settings.disabled)


class Planning(Extension):
    """The `cron_*` and `kanban_*` tools of one session, which works in `cwd` within `project`.

    A job that they make has the session's `settings`, as those were configured. `in_force` gives
    what the user may have changed since: the policy, the tools that are always denied, the folders
    and the model. The job's result goes to the chat `deliver`, if there is one.
    """

    def __init__(
        self,
        open_jobs: Callable[[], "Jobs"],
        project: Path,
        cwd: Path,
        *,
        settings: SessionSettings,
        in_force: Callable[[], SessionSettings],
        timeout: float,
        deliver: str = "",
    ) -> None:
        self._open_jobs = open_jobs
        self._project = project
        self._cwd = cwd
        self._settings = settings
        self._in_force = in_force
        self._timeout = timeout
        self._deliver = deliver
        self.sender: Callable[[], str] = lambda: ""
        """In a chat, gives the id of the person whose request is being worked on."""
        self._missing_extra = how_to_install("dbos", "jobs")

    def tools(self) -> Sequence[Tool]:
        return () if self._missing_extra else self._tools

    def unavailable(self) -> Mapping[str, str]:
        return dict.fromkeys((*_CRON, *_KANBAN), self._missing_extra) if self._missing_extra else {}

    @cached_property
    def _tools(self) -> Sequence[Tool]:
        return [
            tool(getattr(self, name), family=name.split("_")[0], sensitive=name in _MAKE_JOBS)
            for name in (*_CRON, *_KANBAN)
        ]

    async def cron_add(
        self, context: ToolContext, schedule: str, prompt: str, timezone: str | None = None
    ) -> dict[str, Any]:
        """Have a worker do a task in this project on a schedule. It can ask nobody.

        `schedule` is five cron fields, or @hourly or @daily. `timezone` is such as Europe/Paris,
        by default this machine's. The worker sees only `prompt`, so say all that it needs.
        """
        request = await self._request(context, prompt)
        return await self._schedules(
            lambda found: found.describe(found.add(schedule, timezone, request, self._project))
        )

    async def cron_list(self) -> list[dict[str, Any]]:
        """This project's schedules, with their next times and how each last ended."""
        return await self._schedules(lambda found: list(map(found.describe, found.list())))

    async def cron_pause(self, id: str) -> str:
        """Pause a schedule. Only the user can resume it."""
        await self._schedules(lambda found: found.pause(found.get(id)))
        return "Paused."

    async def cron_remove(self, id: str) -> str:
        """Remove a schedule."""
        await self._schedules(lambda found: found.remove(found.get(id)))
        return "Removed."

    async def kanban_add(self, context: ToolContext, text: str) -> dict[str, Any]:
        """Put a card in the todo column of this project's board, which outlasts conversations."""
        masked = context.redactor().mask(text)
        return await self._board(lambda board: board.add(masked).to_json())

    async def kanban_list(self) -> list[dict[str, Any]]:
        """The board's cards, with the answers of those that a worker has done."""
        return await self._board(lambda board: [card.to_json() for card in board.list()])

    async def kanban_move(
        self, id: int, column: Literal["todo", "doing", "done", "failed"]
    ) -> dict[str, Any]:
        """Move a card. This starts no worker."""
        return await self._board(lambda board: board.move(id, column).to_json())

    async def kanban_remove(self, id: int) -> str:
        """Remove a card."""
        await self._board(lambda board: board.remove(id))
        return "Removed."

    async def kanban_run(self, context: ToolContext, id: int) -> dict[str, Any]:
        """Hand a card to a worker, which sees only its text and can ask nobody."""
        card = await self._board(lambda board: board.get(id))
        request = await self._request(context, card.text)
        return await self._board(lambda board: board.hand(card, request).to_json())

    async def _request(self, context: ToolContext, prompt: str) -> "JobRequest":
        in_force = self._in_force()
        changes: dict[str, object] = {
            "policy": await self._policy(context),
            "deny": tuple(dict.fromkeys((*self._settings.deny, *in_force.deny))),
            "folders": tuple(dict.fromkeys((*self._settings.folders, *in_force.folders))),
            # Jobs that made jobs would be past every budget.
            "disabled": (*self._settings.disabled, *_MAKE_JOBS),
        }
        if in_force.provider is not None:
            changes |= {"provider": in_force.provider, "model": in_force.model}
        # Naming the native format would stop the job's model from moving out of it.
        if in_force.tool_format == "fenced":
            changes["tool_format"] = "fenced"
        settings = self._settings.changed(**changes)
        prompt = context.redactor().mask(prompt)
        from generalist.gateway._jobs.job import JobRequest

        return JobRequest(
            prompt,
            self._cwd,
            settings,
            timeout=self._timeout,
            deliver=self._deliver,
            sender=self.sender(),
        )

    async def _policy(self, context: ToolContext) -> Policy:
        """The job's policy. Nobody watches a job, so it never gets `yolo`."""
        policy = self._in_force().policy
        asks_about = POLICIES[policy].asks_about
        if asks_about == "all_calls" and self.host:
            # This session asks before it runs anything, and a job cannot.
            with context.waiting():
                answer = await self.host.choose(
                    "May this job run code and change the project's files without asking?",
                    ["No, only what my rules allow", _IN_THE_SANDBOX],
                )
            return "scoped" if answer == _IN_THE_SANDBOX else policy
        return "scoped" if asks_about == "nothing" else policy

    async def _schedules(self, action: Callable[["Schedules"], _T]) -> _T:
        from generalist.gateway._jobs.schedules import Schedules

        return await self._with_jobs(
            lambda jobs: action(Schedules(jobs, self._project, self._deliver))
        )

    async def _board(self, action: Callable[["Board"], _T]) -> _T:
        from generalist.gateway._jobs.board import Board

        return await self._with_jobs(lambda jobs: action(Board(jobs, self._project)))

    async def _with_jobs(self, action: Callable[["Jobs"], _T]) -> _T:
        def act() -> _T:
            with closing(self._open_jobs()) as jobs:
                return action(jobs)

        try:
            return await asyncio.to_thread(act)
        except GeneralistError as error:
            raise ToolError(str(error)) from None
