"""One item: the model works, and the test command judges."""

import asyncio
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf
from time import monotonic

from generalist.core import (
    ConfigError,
    Event,
    EventListener,
    StorageError,
    ToolStarted,
    UsageReported,
    clip,
    in_fence,
)
from generalist.gateway._autonomous.workshop import Workshop
from generalist.gateway._sessions import Opened
from generalist.gateway._unattended import take_turn

_TRIES = 2
_TEST_CALL = "test"
_TEST_SECONDS = 1_800
_OUTPUT_CHARACTERS = 6_000
_TASK = """\
Do this one item from {todo}, and nothing else. Nobody is there to answer questions.

{task}

Afterwards this must pass: {test}
Do not weaken tests to make it pass. Do not commit, or edit {todo}: that is done for you.
End with a short account of what you changed, for the commit message."""


@dataclass(frozen=True, slots=True)
class Verdict:
    tree: str | None = None
    """What passed the test."""
    reason: str = ""
    """Why nothing did."""
    details: str = ""
    """The model's account, or the test's output."""
    is_fatal: bool = False
    """The model could not be used, which says nothing about the item."""


class Purse:
    """What is left of the whole run's time and money."""

    def __init__(self, seconds: float | None, dollars: float | None) -> None:
        self._deadline, self.dollars = monotonic() + (seconds or inf), dollars or inf

    @property
    def seconds(self) -> float:
        return max(self._deadline - monotonic(), 0.001)

    @property
    def exhausted(self) -> str:
        """Which of them has run out, if either has."""
        if self.dollars <= 0:
            return "cost"
        return "time" if monotonic() >= self._deadline else ""


@dataclass(frozen=True)
class Attempt:
    opened: Opened
    workshop: Workshop
    purse: Purse
    todo: str
    test: str
    say: Callable[[str], None]
    listener: EventListener | None

    async def try_the_test(self) -> None:
        """Before any work is paid for. It may fail, since an item may be to mend it."""
        output = await self._failure()
        if output.rstrip().endswith(("[exit code 126]", "[exit code 127]")):
            raise ConfigError(f"The test command cannot run in {self.workshop.folder}: {output}")
        if output:
            self.say("The test command fails before any change.")

    async def make(self, task: str) -> Verdict:
        self.opened.session.subscribe(self._observe)
        prompt = _TASK.format(todo=self.todo, task=task, test=self.test)
        for _ in range(_TRIES):
            self._limit_cost()
            seconds = self.purse.seconds
            end = await take_turn(self.opened, prompt, None if seconds == inf else seconds)
            if end.outcome != "done":
                reason = end.reason or f"The turn ended as {end.outcome}."
                return Verdict(reason=reason, is_fatal=end.outcome == "failed")
            try:  # Taken first, so that nothing the tests leave behind is committed.
                tree = await asyncio.to_thread(self.workshop.snapshot)
            except StorageError as error:
                return Verdict(reason=str(error).replace(f" in {self.workshop.folder}", ""))
            if not await asyncio.to_thread(self.workshop.differs, tree, self.todo):
                return Verdict(reason="No file was changed.", details=end.answer)
            if not (output := await self._failure()):
                return Verdict(tree, details=end.answer)
            if self.purse.exhausted:
                break
            await asyncio.to_thread(self.workshop.restore, tree)
            prompt = f"The test command failed. Fix the cause.\n\n{in_fence(output, '')}"
        last = output.strip().splitlines()[-2:]
        return Verdict(reason=f"The test command failed: {' '.join(last)}", details=output)

    async def _failure(self) -> str:
        """Its output, if it fails. It runs the model's code, so it goes through the gate too."""
        self.say(f"Testing: {self.test}")
        passed = f"passed-{os.urandom(8).hex()}"
        command = f"eval {shlex.quote(self.test)}"
        arguments = {
            "command": f"({command}) && echo {passed}",
            "timeout": min(_TEST_SECONDS, self.purse.seconds),
        }
        result = await self.opened.session.call("bash", arguments, id=_TEST_CALL)
        if result.outcome == "denied":
            raise ConfigError("The test command needs the bash tool, which this seat denies.")
        if result.outcome == "ok" and passed in result.text:
            return ""
        return clip(result.text, _OUTPUT_CHARACTERS)

    def _limit_cost(self) -> None:
        agent = self.opened.agent
        if self.purse.dollars < inf:
            dollars = min(self.purse.dollars, agent.budget.dollars or inf)
            agent.budget = replace(agent.budget, dollars=dollars, wrap_up=False)

    def _observe(self, event: Event) -> None:
        if self.listener and not (isinstance(event, ToolStarted) and event.call.id == _TEST_CALL):
            self.listener(event)
        if isinstance(event, UsageReported) and self.purse.dollars < inf:
            price = self.opened.agent.price(event.provider, event.model, event.usage)
            self.purse.dollars -= self.purse.dollars if price is None else price
