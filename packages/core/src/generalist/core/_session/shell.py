"""The user's own `!commands`."""

import uuid
from dataclasses import replace

from generalist.core._errors import CommandError
from generalist.core._events import EventListener, PromptCommitted
from generalist.core._gate.gated_call import GatedCall
from generalist.core._loop.agent import Agent
from generalist.core._messages import Attachment, ToolCall, ToolResult, UserMessage
from generalist.core._protocol.lines import kind_of
from generalist.core._session.checkpoints import CheckpointRecorder
from generalist.core._session.queue import Queue
from generalist.core._session.run_state import RunState
from generalist.core._tools.tool import Tool

_TIMEOUT_SECONDS = 3_600


class ShellRunner:
    """Runs a `!command` unasked, and adds its output to the conversation without starting a turn.

    A command that holds a secret is stored and shown masked, and still runs as it was typed.
    """

    def __init__(
        self,
        agent: Agent,
        bash: Tool | None,
        state: RunState,
        queue: Queue,
        checkpoints: CheckpointRecorder,
        emit: EventListener,
    ) -> None:
        self._agent = agent
        self._bash = bash
        self._state = state
        self._queue = queue
        self._checkpoints = checkpoints
        self._emit = emit
        self._typed: dict[str, set[str]] = {}
        """For each masked command that is waiting to run, what the user really typed."""

    def keep_as_typed(self, line: str, masked: str) -> None:
        """Note a submitted line, in memory only, if it is a command that masking changed."""
        if masked != line and kind_of(line) == "shell":
            self._typed.setdefault(_command_in(masked), set()).add(_command_in(line))

    async def run(self, line: str) -> None:
        if self._bash is None or not self._state.acts_for_owner:
            raise CommandError("This session has no shell.")
        command = _command_in(line)
        arguments = {"command": command, "timeout": _TIMEOUT_SECONDS}
        shown = ToolCall(f"user_{uuid.uuid4().hex[:12]}", self._bash.spec.name, arguments)
        call = replace(shown, arguments=arguments | {"command": self._as_typed(command)})
        message: UserMessage | None = None

        def record(call: ToolCall, result: ToolResult) -> ToolResult:
            nonlocal message
            output = Attachment("output", command, result.text)
            message = UserMessage(f"!{command}", attachments=(output,), effects=result.effects)
            self._checkpoints.tell_model()
            self._agent.conversation.add(message)
            return result

        gate = self._agent.gate.without_questions()
        limit = self._agent.context.result_limit
        gated = GatedCall(gate, call, self._emit, result_limit=limit, record=record, shown_as=shown)
        try:
            async with self._checkpoints.around_command(self._bash.spec, call):
                await gated.run(self._bash)
        finally:
            if message:
                self._emit(PromptCommitted(message))

    def _as_typed(self, command: str) -> str:
        typed = self._typed.get(command, {command})
        waiting = [item.text for item in self._queue.items if kind_of(item.text) == "shell"]
        if command not in map(_command_in, waiting):
            self._typed.pop(command, None)
        if len(typed) > 1:
            raise CommandError(
                "Two queued commands differed only in a secret. Type this one again."
            )
        return next(iter(typed))


def _command_in(line: str) -> str:
    return line.strip().removeprefix("!").strip()
