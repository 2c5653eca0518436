"""Turning the user's input into messages and turns."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from generalist.core._budget import Spending
from generalist.core._events import (
    Event,
    EventListener,
    Notice,
    TurnEnded,
)
from generalist.core._extensions.lifecycle import Lifecycle
from generalist.core._log.entries import ModelChosen
from generalist.core._loop.agent import Agent
from generalist.core._loop.guidance import AnswerFormat, Guidance
from generalist.core._loop.side_question import answer_side_question
from generalist.core._loop.toolbox import Toolbox, runs_scripts
from generalist.core._messages import (
    AssistantMessage,
    JsonObject,
    ToolCall,
    ToolResult,
    UserMessage,
)
from generalist.core._model.fenced import FencedProvider
from generalist.core._protocol.lines import prompt_text
from generalist.core._session.attachments import PdfReader, attach
from generalist.core._session.checkpoints import CheckpointRecorder
from generalist.core._session.goal import Goal
from generalist.core._session.mentions import AT_SIGNS
from generalist.core._session.policies import PolicySwitcher
from generalist.core._session.queue import Queue
from generalist.core._session.run_state import RunState
from generalist.core._session.summaries import TurnMeter
from generalist.core._text.model_text import today
from generalist.core._tools.tool import Tool

_STATE_LOST = "The program was restarted. Variables and processes from earlier calls are gone."


class TurnRunner:
    """Runs the agent's turns for a session, with all that the session adds to a bare turn.

    That is the files that a prompt names, notes for the model, steers from the queue, the goal,
    a checkpoint for undo and the extensions' hooks. A turn that ends without an answer pauses
    the goal and the queue.
    """

    def __init__(
        self,
        agent: Agent,
        state: RunState,
        goal: Goal,
        queue: Queue,
        policies: PolicySwitcher,
        checkpoints: CheckpointRecorder,
        meter: TurnMeter,
        lifecycle: Lifecycle,
        cwd: Path,
        read_pdf: PdfReader | None,
        emit: EventListener,
    ) -> None:
        self._agent = agent
        self._state = state
        self._goal = goal
        self._queue = queue
        self._policies = policies
        self._checkpoints = checkpoints
        self._meter = meter
        self._lifecycle = lifecycle
        self._cwd = cwd
        self._read_pdf = read_pdf
        self._emit = emit
        self._failed_prompt = ""

    @property
    def failed_prompt(self) -> str:
        """The user's latest prompt, if its turn did not reach an answer."""
        return self._failed_prompt

    @property
    def attachment_room(self) -> int:
        """How many characters the files that are attached to one prompt may take."""
        context = self._agent.context
        # At four characters a token, this is half of what is allowed before compaction.
        return min(context.soft_cap, context.window) * 2

    async def compose(self, line: str, queue_id: int | None = None) -> UserMessage:
        """A prompt, with the files that it names."""
        await self._agent.gate.secret_guard.catch_up(line)
        redactor = self._agent.gate.redactor()
        message = UserMessage(redactor.mask(prompt_text(line)), queue_id=queue_id)
        return await self.attach_files(message, line)

    async def attach_files(
        self, message: UserMessage, mentions: str, may_attach: Callable[[Path], bool] | None = None
    ) -> UserMessage:
        """Add the files that `mentions` names with `@`."""
        if not any(sign in mentions for sign in AT_SIGNS) or not self._state.acts_for_owner:
            return message
        redactor = self._agent.gate.redactor()
        files, images, warnings = await attach(
            mentions, self._cwd, self.attachment_room, redactor, self._read_pdf, may_attach
        )
        for warning in warnings:
            self._emit(Notice(warning, "warning"))
        return replace(
            message, attachments=(*message.attachments, *files), images=(*message.images, *images)
        )

    async def without_secrets(self, message: UserMessage) -> UserMessage:
        """A message that a command made, as it may be stored and sent."""
        await self._agent.gate.secret_guard.catch_up(message.model_text)
        mask = self._agent.gate.redactor().mask
        attachments = tuple(replace(each, text=mask(each.text)) for each in message.attachments)
        return replace(message, text=mask(message.text), attachments=attachments)

    async def run_turn(
        self,
        prompt: UserMessage | None,
        *,
        steerable: bool = True,
        answer_format: AnswerFormat | None = None,
    ) -> TurnEnded:
        """Run a turn. With no `prompt`, it carries on from where the last one stopped."""
        self.note_model()
        self._add_host_notes()
        guidance = replace(self._guidance(), notes=partial(self._lifecycle.turn_started, prompt))
        guidance = replace(guidance, answer_format=answer_format)
        emit = self._emit
        if steerable:
            guidance = replace(guidance, steers=self._steers)
            emit = self._emit_and_tell_queue
        first_message = len(self._agent.conversation.messages)
        end: TurnEnded | None = None
        answered = False
        try:
            with self._state.taking_turn():
                async with self._checkpoints.around(prompt):
                    try:
                        returned = await self._agent.run(prompt, emit, guidance=guidance)
                    finally:
                        # The agent says how a turn ended even when it raises or is cancelled.
                        end = self._agent.last_end
            answered = returned.outcome == "done"
            return returned
        finally:
            self._note_ending(prompt, answered=answered)
            if end:
                await self._meter.close_turn(await self._checkpoints.count_last_turn())
                messages = self._agent.conversation.messages[first_message:]
                await self._lifecycle.turn_ended(end, messages)

    async def pause_goal_if_spent(self) -> None:
        await self._goal.pause_if_spent(self._agent.budget, self._agent.price)

    async def compact(self, instructions: str) -> bool:
        """Summarise older messages now. Returns false if there was nothing to do."""
        was_done = await self._agent.compact(
            self._emit, guidance=self._guidance(), instructions=instructions
        )
        await self._meter.priced()
        return was_done

    async def ask_aside(self, question: str, on_event: EventListener) -> str:
        """The model's answer to a question that leaves no trace in the conversation."""
        await self._agent.gate.secret_guard.catch_up(question)
        masked = self._agent.gate.redactor().mask(question)
        answer = await answer_side_question(self._agent, masked, self._guidance(), on_event)
        await self._meter.priced()
        return answer

    def _guidance(self) -> Guidance:
        # Where the control is declared, it stays with no goal too, or the cache would be lost.
        # A model that has no tools at all may be on a server that takes none.
        tools = self._agent.tools
        needs_control = self._goal.objective or (tools and not runs_scripts(tools))
        return Guidance(
            controls=[self._goal.control()] if needs_control else [],
            sections=self._lifecycle.instructions,
            sandbox_changed=self._policies.tell_model,
            standing_note=self._goal_note,
            amends=True,
        )

    def _goal_note(self) -> str:
        return self._agent.gate.redactor().mask(self._goal.note(self._agent.tools))

    def _note_ending(self, prompt: UserMessage | None, *, answered: bool) -> None:
        if answered:
            self._failed_prompt = ""
            return
        if prompt and prompt.author == "user":
            self._failed_prompt = prompt.text
        self._goal.pause()

    def _emit_and_tell_queue(self, event: Event) -> None:
        """The queue must pause as the turn ends. Any later, it would pause what is typed next."""
        self._goal.observe(event)
        self._emit(event)
        if not isinstance(event, TurnEnded):
            return
        if event.outcome == "done":
            self._queue.explain_pause()  # The answer may have pushed the last notice out of sight.
        elif event.outcome != "interrupted":  # An interrupt has already paused what came before it.
            self._queue.pause()

    async def call(
        self, tools: Sequence[Tool], name: str, arguments: JsonObject, id: str, asker: str = ""
    ) -> ToolResult:
        """Run one tool through the gate, outside the conversation."""
        agent = self._agent
        call = ToolCall(id or f"call_{uuid.uuid4().hex[:12]}", name, arguments)
        toolbox = Toolbox(tools, (), Spending(agent.budget, agent.price), None)
        gate = agent.gate.on_behalf_of(asker)
        return await toolbox.answer(call, "end", gate, self._emit, agent.context.result_limit)

    def note_model(self) -> ModelChosen:
        """Log which model is in use, if that has changed."""
        provider = self._agent.provider
        fenced = isinstance(provider, FencedProvider)
        model = ModelChosen(
            provider.name, provider.model, "fenced" if fenced else "native", self._agent.effort
        )
        if model != self._agent.conversation.model:
            self._agent.conversation.add(model)
        return model

    def _add_host_notes(self) -> None:
        conversation = self._agent.conversation
        self._checkpoints.tell_model()
        view = conversation.view()
        has_calls = any(isinstance(each, AssistantMessage) and each.calls for each in view)
        if self._state.tools_were_reset and has_calls:
            conversation.add(UserMessage(_STATE_LOST, "host"))
        self._state.tools_were_reset = False
        date = UserMessage(today(), "host")
        if date not in view:
            conversation.add(date)
        self._policies.tell_model()
        self._goal.tell_model(self._goal_note())

    async def _steers(self) -> Sequence[UserMessage]:
        while True:
            steers = [item for item in self._queue.ready if item.mode == "steer"]
            messages = [await self.compose(item.text, item.id) for item in steers]
            # The user may have changed the queue while files were being read.
            if steers == [item for item in self._queue.ready if item.mode == "steer"]:
                return messages
