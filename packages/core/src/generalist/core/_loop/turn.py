"""The loop: ask the model, run what it asks for, and repeat."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from generalist.core._budget import Spending
from generalist.core._errors import ContextExhausted, ProviderError
from generalist.core._events import (
    CallBegun,
    Event,
    EventListener,
    Notice,
    PermissionDecided,
    PromptCommitted,
    ReplyCommitted,
    ReplyDiscarded,
    TextDelta,
    ToolFinished,
    TurnEnded,
    UsageReported,
)
from generalist.core._log.conversation import CHARACTERS_PER_TOKEN, characters_in
from generalist.core._loop.guidance import Guidance
from generalist.core._loop.requests import Requester, masked_prompt
from generalist.core._loop.toolbox import Toolbox
from generalist.core._loop.turn_log import Repeats
from generalist.core._messages import AssistantMessage, ToolCall, ToolResult, Usage, UserMessage
from generalist.core._model.fenced import FencedProvider
from generalist.core._model.turn_history import as_repeated_task, latest_prompt
from generalist.core._model.wording import is_a_guess
from generalist.core._model.written_calls import Intent, Reading, read_reply
from generalist.core._text.model_text import well_formed

if TYPE_CHECKING:
    from generalist.core._loop.agent import Agent

_MOST_CUTS = 4
_MOST_POKES = 2
_ITERATIONS_PER_POKE = 3
_WRAP_UP = UserMessage(
    "This turn must end, and no more tools can run. Tell the user what you did, "
    "what you found and what remains.",
    "host",
    label="Wrap-up",
)
_POKE = UserMessage(
    "You have your tools back for a few more steps. Finish what you can, then answer the user.",
    "host",
    label="Auto-poke",
)
_GO_ON = UserMessage(
    "Your reply was cut off at the output limit. Go on from exactly where it stopped, and repeat "
    "nothing.",
    "host",
)
_EMPTY = UserMessage(
    "Your reply was empty. Make a call if there is work left, or else answer the user.",
    "host",
    label="The reply was empty, so the model is asked again",
)
_NOT_RUN = UserMessage(
    "Nothing ran, because your call was written as text. To run it, make a real tool call and end "
    "your reply there. If it was only for the user to read, answer again and call it an example.",
    "host",
    label="A call came as text and did not run, so the model is asked again",
)
_NOT_A_BLOCK = replace(
    _NOT_RUN, text="Nothing ran. To act, reply with one ```python block and nothing else."
)
_GUESSED = "Nothing has run yet, so that is only a guess. Use Python for this task: {task}"
_GUESSED_LABEL = "The model answered without running anything, so it is asked again"
_REMINDER_LABEL = "The model is reminded to check its work"
_NOT_HEALED = (
    "The model keeps giving empty replies, or calls that cannot run ([agent] "
    "max_healing_attempts). Try another model."
)
_STUCK = "Stopped, because the model kept making the same call and getting the same result."
# A server with the wrong template lets a model's special tokens through as text.
_NO_WORDS = re.compile(r"(\s|<\|[\w.-]+\|>|</?(s|think|end_of_turn)>)*+")
_MARKUP_ALONE = re.compile(r"\s*(<(think|tool_call|function|\|)|</think>\s*$|$)")


class Turn:
    def __init__(self, agent: "Agent", guidance: Guidance, listener: EventListener) -> None:
        self._agent = agent
        self._guidance = guidance
        self._listener = listener
        self._conversation = agent.conversation
        self._within = within = guidance.within
        self._spending = (within and within.spending) or Spending(agent.budget, agent.price)
        self._toolbox = Toolbox(agent.tools, guidance.controls, self._spending, within)
        self.requester = Requester(
            agent, guidance.system, self._toolbox.specs, self._emit, self._brief
        )
        self._repeats = Repeats()
        self._call_started = time.monotonic()
        self._cuts = 0
        self._unfit_replies = 0
        self._cut_answer = ""
        self._was_reminded = False
        self._was_asked_to_look = False
        self._made_progress = False

    async def run(self, prompts: Sequence[UserMessage]) -> TurnEnded:
        self._commit(prompts)
        self._commit(await self._guidance.notes())
        self.requester.refit()
        while not (spent := self._spending.spent):
            if end := await self._round():
                return end
        if self._cut_answer or not self._may_wrap_up():
            return TurnEnded("out_of_budget", self._cut_answer, f"Stopped after {spent}.")
        return await self._wind_down(f"Stopped after {spent}.")

    async def _round(self) -> TurnEnded | None:
        self._spending.replies += 1
        self._commit(await self._guidance.steers())
        reply = await self.requester.reply()
        if reply.stop == "refusal":
            return TurnEnded("refused", reason=f"The model refused. {reply.stop_detail}".strip())
        reading = self._read(reply)
        reply = self._commit_reply(reading.reply)
        self._cuts = self._cuts + 1 if reply.stop == "length" else 0
        answer = self._cut_answer + reply.text
        self._cut_answer = ""
        if self._cuts == _MOST_CUTS or (self._cuts and not reply.calls and not reply.text.strip()):
            self._skip_open_calls("Not run: the reply hit the output limit.")
            reason = "The output limit left no room to answer. A larger --max-tokens may help."
            return TurnEnded("out_of_budget", "" if reply.calls else answer, reason)
        if reply.calls or reply.stop == "pause":
            return await self._answer_calls(reply)
        if correction := self._correction(answer, reading):
            return self._ask_again(correction)
        if self._is_a_guess(answer):
            return self._ask_to_look()
        self.requester.call_format.note_success(is_call=False)
        if self._cuts:
            self._cut_answer = answer
            self._commit([_GO_ON])
            return None
        return await self._end_with(answer)

    def _read(self, reply: AssistantMessage) -> Reading:
        """Take a call that came as text for a call, and keep count of how well calls are going."""
        history = self._conversation.view()
        is_small = self._agent.model.is_small
        reading = read_reply(reply, self._toolbox.specs, history, is_small=is_small)
        call_format = self.requester.call_format
        if reading.intent is Intent.RUN:
            self._emit(ReplyDiscarded("it is a call, written as text", is_call=True))
            if reading.reply.text:
                self._emit(TextDelta(reading.reply.text))
            call_format.note_failure()
        elif any(map(self._toolbox.is_fit, reading.reply.calls)):
            call_format.note_success(is_call=True)
        elif reply.calls and reply.stop != "length":
            call_format.note_failure()
        return reading

    def _correction(self, answer: str, reading: Reading) -> UserMessage | None:
        """What to tell a model whose reply is neither a call nor an answer."""
        if _NO_WORDS.fullmatch(answer):
            return _EMPTY
        if reading.intent is Intent.UNCLEAR:
            return _NOT_RUN
        return None

    def _is_a_guess(self, answer: str) -> bool:
        # This is said once at most, since the model may have been right to run nothing.
        if self._was_asked_to_look or self._unfit_replies:
            return False
        if not (self._agent.model.is_small and self._toolbox.specs):
            return False
        return is_a_guess(answer, self._conversation.view())

    def _ask_to_look(self) -> TurnEnded | None:
        self._was_asked_to_look = True
        task = as_repeated_task(latest_prompt(self._conversation.view()))
        correction = UserMessage(_GUESSED.format(task=task), "host", label=_GUESSED_LABEL)
        return self._ask_again(correction)

    def _ask_again(self, correction: UserMessage) -> TurnEnded | None:
        self.requester.call_format.note_failure()
        self._unfit_replies += 1
        if self._unfit_replies > self._agent.budget.healing_attempts:
            return TurnEnded("failed", reason=_NOT_HEALED)
        self.requester.move_if_due()
        if correction is _NOT_RUN and isinstance(self._agent.provider, FencedProvider):
            correction = _NOT_A_BLOCK
        self._commit([correction])
        return None

    async def _end_with(self, answer: str) -> TurnEnded | None:
        """The turn is done, unless the user has more to say or the model needs its reminder."""
        # With the budget spent, waiting steers are better off starting a turn of their own.
        if self._spending.spent:
            return TurnEnded("done", answer)
        reminder = "" if self._was_reminded else await self._agent.adviser.reminder()
        if steers := await self._guidance.steers():
            self._commit(steers)
        elif reminder:
            self._was_reminded = True
            self._commit_note(UserMessage(reminder, label=_REMINDER_LABEL))
        else:
            return TurnEnded("done", answer)
        return None

    async def _answer_calls(self, reply: AssistantMessage) -> TurnEnded | None:
        agent = self._agent
        limit = agent.context.result_limit
        watch = partial(agent.adviser.watch, model=agent.model)
        was_warned = self._repeats.has_warned
        self._unfit_replies += bool(reply.calls) and reply.stop != "length"
        try:
            for call in reply.calls:
                await self._conversation.saved()
                self._call_started = time.monotonic()
                result = await self._toolbox.answer(
                    call,
                    reply.stop,
                    agent.gate,
                    self._emit,
                    limit,
                    watch=watch,
                    record=self._record,
                )
                if result.outcome == "denied":
                    self._skip_open_calls("Not run: an earlier call was denied.")
                    return TurnEnded("denied", reason="A call was denied, so the turn has ended.")
        except (Exception, asyncio.CancelledError):
            self._skip_open_calls("Interrupted before it ran.")
            raise
        if self._unfit_replies > self._agent.budget.healing_attempts:
            return TurnEnded("failed", reason=_NOT_HEALED)
        if was_warned and self._repeats.is_stuck:
            summary = (await self._wrap_up())[0] if self._may_wrap_up() else ""
            return TurnEnded("out_of_budget", summary, _STUCK)
        return None

    def _may_wrap_up(self) -> bool:
        return self._agent.budget.wrap_up and not self._within

    async def _wind_down(self, reason: str) -> TurnEnded:
        """Get the user a partial answer. If none comes, allow a few more steps, twice at most."""
        for pokes_left in reversed(range(_MOST_POKES + 1)):
            summary, may_go_on = await self._wrap_up()
            if summary or not (may_go_on and pokes_left and self._made_progress):
                break
            self._commit([_POKE])
            for _ in range(_ITERATIONS_PER_POKE):
                if end := await self._round():
                    return end
        return TurnEnded("out_of_budget", summary, reason)

    async def _wrap_up(self) -> tuple[str, bool]:
        self._commit([_WRAP_UP])
        try:
            reply = await self.requester.reply(with_tools=False)
        except (ProviderError, ContextExhausted) as error:
            self._emit(Notice(f"The wrap-up failed. {error}", "warning"))
            return "", isinstance(error, ProviderError) and error.retryable
        if reply.stop == "refusal":
            return "", False
        if _MARKUP_ALONE.match(reply.text):
            if reply.text or reply.reasoning:
                self._emit(ReplyDiscarded("not an answer"))
            return "", True
        said = tuple(block for block in reply.content if not isinstance(block, ToolCall))
        return self._commit_reply(replace(reply, content=said)).text, False

    async def _brief(self) -> None:
        agent = self._agent
        if briefing := await agent.adviser.briefing(agent.model, self._conversation.view()):
            self._commit_note(briefing)

    def _commit_note(self, note: UserMessage) -> None:
        files = tuple(replace(each, text=well_formed(each.text)) for each in note.attachments)
        self._commit([UserMessage(well_formed(note.text), "host", files, note.label)])

    def _commit(self, prompts: Sequence[UserMessage]) -> None:
        for prompt in prompts:
            message = masked_prompt(prompt, self._agent.gate.redactor())
            self._conversation.add(message)
            self._emit(PromptCommitted(message))

    def _commit_reply(self, reply: AssistantMessage) -> AssistantMessage:
        reply = self._conversation.add_reply(reply)
        self._emit(ReplyCommitted(reply))
        if not reply.usage:
            written = (characters_in(reply) + len(reply.reasoning)) // CHARACTERS_PER_TOKEN
            provider = self._agent.provider
            estimate = Usage(self.requester.compactor.tokens, written)
            self._spending.pay(provider.name, provider.model, estimate)
        if warning := _warning(reply):
            self._emit(Notice(warning, "warning"))
        return reply

    def _skip_open_calls(self, reason: str) -> None:
        for call in self._conversation.open_calls:
            result = self._record(call, ToolResult(call.id, reason, "interrupted"))
            self._emit(ToolFinished(call, result))

    def _record(self, call: ToolCall, result: ToolResult) -> ToolResult:
        """Add a call's result to the conversation, with a warning if the model repeats itself."""
        seconds = time.monotonic() - self._call_started
        warning = self._repeats.count(call, result, seconds)
        if warning and result.outcome in ("ok", "error"):
            result = replace(result, note=f"{result.note}\n{warning}".lstrip())
        self._conversation.add(result)
        if result.outcome == "ok":
            self._made_progress = True
        return result

    def _emit(self, event: Event) -> None:
        if isinstance(event, UsageReported) and not self._within:  # or else it is relayed
            self._spending.pay(event.provider, event.model, event.usage)
        elif isinstance(event, PermissionDecided):
            self._unfit_replies = 0  # it got as far as the gate
        elif isinstance(event, CallBegun):
            self._toolbox.prepare(event.name)
        self._listener(event)


def _warning(reply: AssistantMessage) -> str:
    if reply.stop == "other":
        return f"The model stopped for an unfamiliar reason: {reply.stop_detail}"
    if reply.stop == "length":
        return "The reply was cut off at the output limit."
    return ""
