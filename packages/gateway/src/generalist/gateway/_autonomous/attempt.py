"""One item: the model works, and the test command judges."""

import asyncio
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf
from time import monotonic

from generalist.core import Event, UsageReported, clip, in_fence
from generalist.gateway._autonomous.workshop import Workshop
from generalist.gateway._sessions import Opened
from generalist.gateway._unattended import take_turn

_TRIES = 2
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

    async def make(self, task: str) -> Verdict:
        self.opened.session.subscribe(self._charge)
        prompt = _TASK.format(todo=self.todo, task=task, test=self.test)
        for _ in range(_TRIES):
            self._limit_cost()
            seconds = self.purse.seconds
            end = await take_turn(self.opened, prompt, None if seconds == inf else seconds)
            if end.outcome != "done":
                return Verdict(reason=end.reason or f"The turn ended as {end.outcome}.")
            # Taken first, so that nothing the tests leave behind is committed.
            tree = await asyncio.to_thread(self.workshop.snapshot)
            if not await asyncio.to_thread(self.workshop.differs, tree, self.todo):
                return Verdict(reason="No file was changed.", details=end.answer)
            self.say(f"Testing: {self.test}")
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
        passed = f"passed-{os.urandom(8).hex()}"
        command = f"eval {shlex.quote(self.test)}"
        arguments = {
            "command": f"({command}) && echo {passed}",
            "timeout": min(_TEST_SECONDS, self.purse.seconds),
        }
        result = await self.opened.session.call("bash", arguments)
        if result.outcome == "ok" and passed in result.text:
            return ""
        return clip(result.text, _OUTPUT_CHARACTERS)

    def _limit_cost(self) -> None:
        agent = self.opened.agent
        if self.purse.dollars < inf:
            dollars = min(self.purse.dollars, agent.budget.dollars or inf)
            agent.budget = replace(agent.budget, dollars=dollars, wrap_up=False)

    def _charge(self, event: Event) -> None:
        if isinstance(event, UsageReported) and self.purse.dollars < inf:
            price = self.opened.agent.price(event.provider, event.model, event.usage)
            self.purse.dollars -= self.purse.dollars if price is None else price
