"""The session's side of its extensions."""

import asyncio
from collections.abc import Awaitable, Sequence

from generalist.core._events import Event, EventListener
from generalist.core._extensions.toolset import Toolset
from generalist.core._loop.agent import Agent
from generalist.core._protocol.events import Option, StatusChanged
from generalist.core._session.questions import Questions

_OWN_WORDS = "own words"


class Hosting:
    """The `Host` of every extension in `toolset`."""

    def __init__(
        self, toolset: Toolset, agent: Agent, questions: Questions, emit: EventListener
    ) -> None:
        self.toolset = toolset
        self._agent = agent
        self._questions = questions
        self._emit = emit
        self._started = False
        for extension in toolset.extensions:
            extension.host = self

    @property
    def conversation_id(self) -> str:
        journal = self._agent.conversation.journal
        return journal.id if journal and journal.stored else ""

    def startup(self) -> Awaitable[object] | None:
        """What must come before the first turn. It is given out once."""
        if self._started:
            return None
        self._started = True
        work = [job for each in self.toolset.extensions if (job := each.startup())]
        return asyncio.gather(*work) if work else None

    def emit(self, event: Event) -> None:
        self._emit(event)

    def tools_changed(self) -> None:
        self._agent.tools = self.toolset.offered()
        self._emit(StatusChanged())

    async def ask(self, question: str, choices: Sequence[str] = ()) -> str | None:
        if choices:
            options = [Option(str(number), label) for number, label in enumerate(choices)]
            answer = await self._questions.choose(
                question, [*options, Option(_OWN_WORDS, "Something else…")]
            )
            if answer != _OWN_WORDS:
                return None if answer is None else choices[int(answer)]
        return await self._questions.text(question) or None

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        return await self._questions.choose(question, [Option(each, each) for each in choices])

    async def confirm(self, question: str, action: str) -> bool:
        return await self._questions.confirm(question, action)

    async def ask_secret(self, question: str) -> str | None:
        if secret := await self._questions.text(question, secret=True):
            self._agent.gate.keep_secret(secret)
        return secret or None
