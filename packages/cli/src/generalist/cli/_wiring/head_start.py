"""Getting ready for the first script while the model thinks, or the user types."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence

from generalist.core import Agent, Extension, Message, Model, Toolset, TurnEnded, UserMessage
from generalist.core._internal import POLICIES
from generalist.providers._internal import load_http_client
from generalist.tools import CodeMode, GitCheckpoints

# An answer that comes sooner than this needs nothing, and pays for nothing.
SECONDS_FOR_MODEL = 0.1
# By then the terminal has been drawn, which needs the processor first.
SECONDS_FOR_TERMINAL = 1.0


class HeadStart(Extension):
    """Does in the background what a conversation's first call would otherwise wait for.

    That is starting Python, loading what calls need, and undo's first copy of a small project.
    It begins once the model has been thinking for a moment. At a terminal, the copy begins sooner,
    while the first prompt is typed, and the HTTP client loads then too. Nothing of the project's
    is run.

    `load_for_calls` imports what the front end needs to show a call. It runs in a thread.
    """

    def __init__(
        self,
        agent: Agent,
        toolset: Toolset,
        checkpoints: GitCheckpoints,
        *,
        at_terminal: bool,
        load_for_calls: Callable[[], None] | None,
    ) -> None:
        self._agent = agent
        self._toolset = toolset
        self._checkpoints = checkpoints
        self._at_terminal = at_terminal
        self._load_for_calls = load_for_calls
        self._timer: asyncio.TimerHandle | None = None
        self._is_due = False
        self._has_loaded = False
        self._has_copied = False
        self._tasks: list[asyncio.Task[None]] = []

    def startup(self) -> None:
        if self._at_terminal:
            self._schedule(SECONDS_FOR_TERMINAL, self._while_typing)

    async def turn_started(self, prompt: UserMessage | None) -> None:
        self._cancel_timer()
        self._is_due = True

    async def news(self, model: Model, view: Sequence[Message]) -> None:
        """This is asked just before a request, so the model's time is counted from here."""
        if self._is_due:
            self._is_due = False
            self._schedule(SECONDS_FOR_MODEL, self._get_ready)

    async def turn_ended(self, end: TurnEnded, messages: Sequence[Message]) -> None:
        self._cancel_timer()

    async def aclose(self) -> None:
        self._cancel_timer()
        for task in self._tasks:
            task.cancel()

    def _schedule(self, seconds: float, work: Callable[[], None]) -> None:
        self._cancel_timer()
        self._timer = asyncio.get_running_loop().call_later(seconds, work)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _while_typing(self) -> None:
        self._in_background(asyncio.to_thread(load_http_client))
        self._copy_project()

    def _get_ready(self) -> None:
        # What started during a change of policy could outlast it, under the old policy.
        if self._agent.gate.current_policy.is_changing or not self._agent.tools:
            return
        for tool in self._agent.tools:
            if isinstance(tool, CodeMode):
                tool.prepare()
        if not self._has_loaded:
            self._has_loaded = True
            self._in_background(asyncio.to_thread(self._load))
        self._copy_project()

    def _copy_project(self) -> None:
        is_read_only = POLICIES[self._agent.gate.policy].is_read_only
        if not (self._has_copied or is_read_only):
            self._has_copied = True
            self._in_background(self._checkpoints.prepare_if_small())

    def _load(self) -> None:
        # The first check of any tool's arguments loads all that the others need too.
        for tool in self._toolset.enabled():
            if tool.spec.name == "bash":
                tool.validate({"command": "true"})
        if POLICIES[self._agent.gate.policy].is_sandboxed:
            from generalist.host.sandbox import hints  # noqa: F401
        if self._load_for_calls:
            self._load_for_calls()

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        # The call that needs the work does it again, and reports any failure.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._tasks.append(task)
