"""One run of the real program, which moves only as far as it is told to."""

import asyncio
import os
import tempfile
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from pathlib import Path
from unittest.mock import patch

from generalist.archive import FileArchive, Memory, MemorySettings, Scope
from generalist.conformance._checking.subject import Trace, Violation
from generalist.conformance._remembering.files import marks
from generalist.conformance._remembering.held_thread import HANG_SECONDS, HeldThread, connect
from generalist.core import (
    Agent,
    AssistantMessage,
    ChoiceAsked,
    Event,
    Gate,
    PermissionAsked,
    ProviderError,
    Request,
    Session,
    Tool,
    Toolset,
)


def require(holds: object, invariant: str, problem: str) -> None:
    if not holds:
        raise Violation(f"{invariant}: {problem}")


def in_new_folder(play: Callable[[Path], Awaitable[Trace]]) -> Trace:
    """Play in a folder that is then removed. No timeout of memory's depends on the machine."""

    async def with_timeout(folder: Path) -> Trace:
        async with asyncio.timeout(HANG_SECONDS):
            return await play(folder)

    timeouts = dict.fromkeys(("_RECALL_SECONDS", "_EXIT_SECONDS"), HANG_SECONDS)
    parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with (
        tempfile.TemporaryDirectory(prefix="generalist-", dir=parent) as folder,
        patch("sqlite3.connect", connect),
        patch.dict(Memory.aclose.__globals__, timeouts),
    ):
        return asyncio.run(with_timeout(Path(folder)))


class WaitingProvider:
    """Keeps each request waiting until it is given the `reply`."""

    name = "scripted"
    model = "scripted"

    def __init__(self, on_request: Callable[[], None]) -> None:
        self.sent: set[int] = set()
        """The marks in all that requests have added to what the user and the model said."""
        self._on_request = on_request
        self._reply: asyncio.Future[AssistantMessage | ProviderError] | None = None
        self._previous: Sequence[object] = ()

    @property
    def is_waiting(self) -> bool:
        return bool(self._reply and not self._reply.done())

    def reply(self, reply: AssistantMessage | ProviderError) -> None:
        assert self._reply
        self._reply.set_result(reply)

    async def stream(self, request: Request) -> AsyncGenerator[AssistantMessage, None]:
        self.sent |= marks(f"{request.system} {request.tools}")
        for message in request.messages:
            typed = getattr(message, "author", "") == "user"
            is_new = not any(message is other for other in self._previous)
            if is_new and not isinstance(message, AssistantMessage):
                own = marks(message.text.partition("\n")[0]) if typed else frozenset()
                self.sent |= marks(repr(message)) - own
        self._previous = request.messages
        self._reply = asyncio.get_running_loop().create_future()
        self._on_request()
        reply = await self._reply
        if isinstance(reply, ProviderError):
            raise reply
        yield reply

    async def aclose(self) -> None:
        """It holds nothing."""


class SteppedProgram:
    """A session with an archive and a memory. `wrap` may put tools in front of memory's own."""

    def __init__(
        self,
        profile: Path,
        scope: Scope,
        *,
        recall: bool = False,
        wrap: Callable[[Tool], Tool] = lambda tool: tool,
    ) -> None:
        self.events: list[Event] = []
        self.question: PermissionAsked | ChoiceAsked | None = None
        self._changed = asyncio.Event()
        self._held_by_tool = False
        self.provider = WaitingProvider(self._changed.set)
        self.memory = Memory(profile, scope, MemorySettings(recall="auto" if recall else "off"))
        self.thread = HeldThread(self.memory, self._changed.set)
        self._session = Session(
            Agent(self.provider, gate=Gate()),
            archive=FileArchive(profile / "history", scope),
            toolset=Toolset(map(wrap, self.memory.tools()), [self.memory]),
            cwd=profile,
        )
        self._session.subscribe(self._hear)
        self._session.start()
        self._closing: asyncio.Task[None] | None = None

    @property
    def is_busy(self) -> bool:
        """Whether it is waiting for the schedule, in the middle of a turn or a command."""
        waits = self.thread.is_awaited, self.provider.is_waiting, self.question, self._held_by_tool
        return any(waits)

    async def submit(self, line: str) -> None:
        self._session.submit(line)
        await self.rest()

    async def reply(self, reply: AssistantMessage | ProviderError) -> None:
        self.provider.reply(reply)
        await self.rest()

    async def answer(self, answer: str) -> None:
        assert self.question
        self._session.answer(self.question.id, answer)
        self.question = None
        await self.rest()

    async def interrupt(self) -> None:
        self._session.interrupt()
        await self._session.settled()
        self.question = None
        self._held_by_tool = False

    def hold(self, held: bool) -> None:
        """A tool says that it is waiting for the schedule, or no longer is."""
        self._held_by_tool = held
        self._changed.set()

    async def rest(self) -> None:
        """Wait until nothing more can happen without the schedule."""
        if not self.is_busy:
            await self._until(lambda: self.is_busy, asyncio.create_task(self._session.settled()))

    async def begin_exit(self) -> None:
        """Close the session, as far as the wait for the thread's last operations."""
        self._closing = asyncio.create_task(self._session.aclose())
        await self._until(lambda: self.thread.closing, asyncio.shield(self._closing))

    async def aclose(self) -> None:
        self.thread.release()
        await (self._closing or self._session.aclose())

    async def _until(self, is_reached: Callable[[], bool], end: asyncio.Future[None]) -> None:
        end.add_done_callback(lambda _: self._changed.set())
        while not (is_reached() or end.done()):
            self._changed.clear()
            await self._changed.wait()
        end.cancel()

    def _hear(self, event: Event) -> None:
        self.events.append(event)
        if isinstance(event, PermissionAsked | ChoiceAsked):
            self.question = event
            self._changed.set()
