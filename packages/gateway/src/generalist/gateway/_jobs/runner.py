"""Running the jobs that one worker has claimed, each in a session of its own."""

import asyncio
from collections.abc import Callable, Collection

from generalist.core import Event, GeneralistError, Notice, TurnEnded
from generalist.core._internal import Policy
from generalist.gateway._jobs.client import Jobs
from generalist.gateway._jobs.job import JobRequest
from generalist.gateway._sessions import Sessions
from generalist.gateway._unattended import take_turn

# `standard` has no sandbox but runs nothing unasked, so only `yolo` takes it in.
_WITHIN = {"yolo": ("lockdown", "scoped", "standard"), "scoped": ("lockdown",)}
_NOBODY = "A job has nobody to ask, so allow what it needs in a seat, and give that with --seat."
INTERRUPTED = TurnEnded(
    "interrupted",
    reason="Its worker stopped in the middle of it. It is not run again, as that could repeat "
    "what it had already done.",
)


class Runner:
    def __init__(
        self,
        jobs: Jobs,
        sessions: Sessions,
        name: str,
        ceiling: Policy,
        log: Callable[[str], None],
    ) -> None:
        self._jobs = jobs
        self._sessions = sessions
        self._name = name
        self._ceiling = ceiling
        self._log = log
        self._turns: dict[str, asyncio.Task[TurnEnded]] = {}
        self._stopped: set[str] = set()
        self.is_closing = False

    @property
    def running(self) -> set[str]:
        return set(self._turns)

    async def run(self, id: str, stored: str) -> TurnEnded:
        self._log(f"Job {id} started.")
        turn = self._turns[id] = asyncio.create_task(self._attempt(id, stored))
        if self.is_closing:
            turn.cancel()
        await asyncio.wait([turn])
        del self._turns[id]
        self._stopped.discard(id)
        end = INTERRUPTED if turn.cancelled() else turn.result()
        self._log(f"Job {id} ended: {end.outcome}. {end.reason}")
        return end

    def stop(self, ids: Collection[str]) -> None:
        # A second cancellation would cut the cleaning up short.
        for id in (self._turns.keys() & ids) - self._stopped:
            self._stopped.add(id)
            self._turns[id].cancel()

    async def aclose(self) -> None:
        self.is_closing = True
        self.stop(self.running)
        if self._turns:
            await asyncio.wait(self._turns.values())

    async def _attempt(self, id: str, stored: str) -> TurnEnded:
        def log(event: Event) -> None:
            if isinstance(event, Notice):
                self._log(f"Job {id}: {event.text}")

        try:
            request = JobRequest.from_json(stored)
            policy = request.settings.policy
            ceiling = self._ceiling
            if policy not in (ceiling, *_WITHIN.get(ceiling, ())):
                reason = f"Its policy is {policy}, and its worker keeps within {ceiling}."
                return TurnEnded("denied", reason=reason)
            opened = await self._sessions.open(request.folder, request.settings)
            async with opened.session as session:
                session.subscribe(log)
                await asyncio.to_thread(self._label, id, opened.conversation_id)
                end = await take_turn(opened, request.prompt, request.timeout)
        except (GeneralistError, OSError) as error:
            return TurnEnded("failed", reason=str(error))
        if end.outcome == "denied":
            return TurnEnded("denied", end.answer, f"{end.reason} {_NOBODY}".strip())
        return end

    def _label(self, id: str, conversation: str) -> None:
        with self._jobs.explained():
            attributes = {"worker": self._name, "conversation": conversation}
            self._jobs.dbos.update_workflow_attributes(id, attributes)
