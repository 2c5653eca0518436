"""Turning the user's input into messages and turns."""

import asyncio
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from generalist.core._budget import Spending
from generalist.core._errors import CommandError
from generalist.core._events import (
    EventListener,
    Notice,
    PromptCommitted,
    TurnEnded,
)
from generalist.core._extensions.lifecycle import Lifecycle
from generalist.core._gate.gated_call import GatedCall
from generalist.core._log.entries import ModelChosen
from generalist.core._loop.agent import Agent
from generalist.core._loop.guidance import Guidance
from generalist.core._loop.toolbox import Toolbox
from generalist.core._messages import Attachment, JsonObject, ToolCall, ToolResult, UserMessage
from generalist.core._model.fenced import FencedProvider
from generalist.core._protocol.lines import kind_of, prompt_text
from generalist.core._session.attachments import attach
from generalist.core._session.goal import Goal
from generalist.core._session.policies import Policies
from generalist.core._session.queue import Queue
from generalist.core._session.snapshots import Snapshots
from generalist.core._text.model_text import today
from generalist.core._tools.tool import Tool

_SHELL_SECONDS = 3_600
_STATE_LOST = "The program was restarted. Variables and processes from earlier calls are gone."


class Turns:
    def __init__(
        self,
        agent: Agent,
        goal: Goal,
        queue: Queue,
        policies: Policies,
        snapshots: Snapshots,
        lifecycle: Lifecycle,
        cwd: Path,
        shell: Tool | None,
        emit: EventListener,
    ) -> None:
        self._agent = agent
        self._goal = goal
        self._cwd = cwd
        self._shell = shell
        self._emit = emit
        self._queue = queue
        self._policies = policies
        self._snapshots = snapshots
        self._lifecycle = lifecycle
        self._typed: dict[str, set[str]] = {}
        self.failed_prompt = ""
        self.acts_for_owner = True
        self.tools_were_reset = False
        self.running = False

    async def compose(self, line: str, queue_id: int | None = None) -> UserMessage:
        """A prompt, with the files that it names."""
        await self._agent.gate.secret_guard.catch_up(line)
        redactor = self._agent.gate.redactor()
        message = UserMessage(redactor.mask(prompt_text(line)), queue_id=queue_id)
        if "@" not in line or not self.acts_for_owner:
            return message
        # At four characters a token, files may take half of what is allowed before compaction.
        room = min(self._agent.context.soft_cap, self._agent.context.window) * 2
        files, images, warnings = await asyncio.to_thread(attach, line, self._cwd, room, redactor)
        for warning in warnings:
            self._emit(Notice(warning, "warning"))
        return replace(message, attachments=files, images=images)

    async def take(self, prompt: UserMessage | None, *, steerable: bool = True) -> TurnEnded:
        """Run a turn. Any ending but an answer pauses the goal and the queue."""
        self.note_model()
        self._add_host_notes()
        guidance = Guidance(
            self._goal.instructions,
            self._goal.controls(),
            sections=self._lifecycle.instructions,
            notes=partial(self._lifecycle.turn_started, prompt),
        )
        if steerable:
            guidance = replace(guidance, steers=self._steers)
        answered = False
        self.running = True
        first = len(self._agent.conversation.messages)
        ended: TurnEnded | None = None
        try:
            async with self._snapshots.around(prompt):
                try:
                    end = await self._agent.run(prompt, self._emit, guidance=guidance)
                finally:
                    ended = self._agent.last_end
                    if ended and steerable:
                        self._tell_queue(ended)
            answered = end.outcome == "done"
            return end
        finally:
            self.running = False
            if answered or (prompt and prompt.author == "user"):
                self.failed_prompt = prompt.text if prompt and not answered else ""
            if not answered:
                self._goal.pause()
            if ended:
                await self._lifecycle.turn_ended(ended, self._agent.conversation.messages[first:])

    def keep_as_typed(self, line: str, masked: str) -> None:
        """A `!command` is stored and shown `masked`, and has to run as it was typed."""
        if masked != line and kind_of(line) == "shell":
            self._typed.setdefault(_command_in(masked), set()).add(_command_in(line))

    def _as_typed(self, command: str) -> str:
        typed = self._typed.get(command, {command})
        waiting = (item.text for item in self._queue.items if kind_of(item.text) == "shell")
        if command not in map(_command_in, waiting):
            self._typed.pop(command, None)
        if len(typed) > 1:
            raise CommandError(
                "Two queued commands differed only in a secret. Type this one again."
            )
        return next(iter(typed))

    def _tell_queue(self, end: TurnEnded) -> None:
        """This cannot wait for hooks and snapshots, or it would pause the user's reaction too."""
        if end.outcome == "done":
            self._queue.explain_pause()  # The answer may have pushed the last notice out of sight.
        elif end.outcome != "interrupted":  # The interrupt itself has paused what came before it.
            self._queue.pause()

    async def run_shell(self, line: str) -> None:
        """Run the user's own command, unasked, and add its output without starting a turn."""
        if self._shell is None or not self.acts_for_owner:
            raise CommandError("This session has no shell.")
        command = _command_in(line)
        typed = self._as_typed(command)
        arguments = {"command": command, "timeout": _SHELL_SECONDS}
        shown = ToolCall(f"user_{uuid.uuid4().hex[:12]}", self._shell.spec.name, arguments)
        call = replace(shown, arguments=arguments | {"command": typed})

        message: UserMessage | None = None

        def record(call: ToolCall, result: ToolResult) -> ToolResult:
            nonlocal message
            output = Attachment("output", command, result.text)
            message = UserMessage(f"!{command}", attachments=(output,))
            self._snapshots.tell_model()
            self._agent.conversation.add(message)
            return result

        gate = self._agent.gate.without_questions()
        limit = self._agent.context.result_limit
        gated = GatedCall(gate, call, self._emit, result_limit=limit, record=record, shown_as=shown)
        try:
            await gated.run(self._shell)
        finally:
            if message:
                self._emit(PromptCommitted(message))

    async def call(
        self, tools: Sequence[Tool], name: str, arguments: JsonObject, id: str
    ) -> ToolResult:
        agent = self._agent
        call = ToolCall(id or f"call_{uuid.uuid4().hex[:12]}", name, arguments)
        toolbox = Toolbox(tools, (), Spending(agent.budget, agent.price), None)
        return await toolbox.answer(call, "end", agent.gate, self._emit, agent.context.result_limit)

    def note_model(self) -> ModelChosen:
        provider = self._agent.provider
        fenced = isinstance(provider, FencedProvider)
        model = ModelChosen(provider.name, provider.model, "fenced" if fenced else "native")
        if model != self._agent.conversation.model:
            self._agent.conversation.add(model)
        return model

    def _add_host_notes(self) -> None:
        conversation = self._agent.conversation
        self._snapshots.tell_model()
        view = conversation.view()
        if self.tools_were_reset and any(getattr(message, "calls", ()) for message in view):
            conversation.add(UserMessage(_STATE_LOST, "host"))
        self.tools_were_reset = False
        date = UserMessage(today(), "host")
        if date not in view:
            conversation.add(date)
        self._policies.tell_model()

    async def _steers(self) -> Sequence[UserMessage]:
        while True:
            steers = [item for item in self._queue.ready if item.mode == "steer"]
            messages = [await self.compose(item.text, item.id) for item in steers]
            # The user may have changed the queue while files were being read.
            if steers == [item for item in self._queue.ready if item.mode == "steer"]:
                return messages


def _command_in(line: str) -> str:
    return line.strip().removeprefix("!").strip()
