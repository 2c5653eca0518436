"""The loop: ask the model, run what it asks for, and repeat."""

import asyncio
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
    ReplyDiscarded,
    TurnEnded,
    UsageReported,
)
from generalist.core._log.conversation import CHARACTERS_PER_TOKEN, characters_in
from generalist.core._loop.corrections import Corrector, Mistake
from generalist.core._loop.guidance import Guidance
from generalist.core._loop.requests import Requester
from generalist.core._loop.toolbox import Toolbox
from generalist.core._loop.turn_log import TurnLog
from generalist.core._messages import AssistantMessage, ToolCall, Usage, UserMessage
from generalist.core._model.wording import MARKUP_ALONE
from generalist.core._model.written_calls import ParsedReply

if TYPE_CHECKING:
    from generalist.core._loop.agent import Agent

_MOST_CUT_OFF = 4
# When the budget is spent and no summary comes, the turn may run over by a few rounds.
_MOST_OVERRUNS = 2
_ROUNDS_PER_OVERRUN = 3
_WRAP_UP = UserMessage(
    "This turn must end, so make no call: none will run. Tell the user what you did, "
    "what you found and what remains.",
    "host",
    label="Wrap-up",
)
_MORE_STEPS = UserMessage(
    "Your calls will run again, for a few more steps. Finish what you can, then answer the user.",
    "host",
    label="Auto-poke",
)
_GO_ON = UserMessage(
    "Your reply was cut off at the output limit. Go on from exactly where it stopped, and repeat "
    "nothing.",
    "host",
)
_NEW_POLICY = (
    "The user has changed the policy to {policy}, under which the agent {description}. "
    "Variables and processes from before the change are gone."
)
_REMINDER_LABEL = "The model is reminded to check its work"
_CORRECTIONS_FAILED = (
    "The model keeps giving empty replies, or calls that cannot run ([agent] "
    "max_healing_attempts). Try another model."
)
_UNFIT_ANSWER = (
    "That answer does not have the form that was asked for: {problem}. Give the whole answer "
    "again, in that form and with nothing else."
)
_UNFIT_LABEL = "The answer does not fit, so the model is asked again"
_NO_ANSWER_FITS = (
    "No answer had the required form ([agent] max_healing_attempts). What was wrong with the "
    "last: {problem}."
)
_NO_ROOM = (
    "The output limit left no room to answer. A larger --max-tokens may help, or else a lower "
    "--effort or /compact."
)
_STUCK = "Stopped, because the model kept making the same call and getting the same result."


class Turn:
    """The agent's work on one prompt: rounds of a reply and its calls, until the model answers.

    `Agent.run` makes one for each turn. The loop is here, and its parts are elsewhere: `Requester`
    gets each reply, `Corrector` judges it, `Toolbox` runs its calls, `TurnLog` stores all of that,
    and `Spending` says when to stop. However the turn ends, each call has exactly one result.
    """

    def __init__(self, agent: "Agent", guidance: Guidance, listener: EventListener) -> None:
        self._agent = agent
        self._guidance = guidance
        self._listener = listener
        self._conversation = agent.conversation
        within = guidance.within
        self._is_subagent = within is not None
        if within and within.spending:
            self._spending = within.spending
        else:
            self._spending = Spending(agent.budget, agent.price)
        self._toolbox = Toolbox(agent.tools, guidance.controls, self._spending, within)
        self.requester = Requester(
            agent, guidance, self._toolbox.specs, self._emit, self._brief, self._tell_news
        )
        self._corrector = Corrector(agent, self._toolbox, self.requester.call_format, self._emit)
        self._log = TurnLog(agent.conversation, agent.gate, self._emit)
        self._cuts = 0
        """How many replies in a row were cut off at the output limit."""
        self._cut_answer = ""
        """The start of an answer that was cut off, which the next reply carries on."""
        self._was_reminded = False
        self._unfit_answers = 0
        self._sandbox = agent.gate.traits.sandbox
        """What the model takes the sandbox to be."""

    async def run(self, prompts: Sequence[UserMessage]) -> TurnEnded:
        self._log.add_prompts(prompts)
        self._log.add_prompts(await self._guidance.notes())
        self._toolbox.take_replacements(self._agent.tools)
        if answer_format := self._guidance.answer_format:
            self._log.add_prompts([UserMessage(answer_format.instructions, "host")])
        self.requester.reload_model()
        while not (spent := self._spending.limit_reached):
            if end := await self._round():
                return end
        if self._cut_answer or not self._may_wrap_up():
            return TurnEnded("out_of_budget", self._cut_answer, f"Stopped after {spent}.")
        return await self._wind_down(f"Stopped after {spent}.")

    async def _round(self) -> TurnEnded | None:
        """Get one reply and act on it. Returns `None` if the turn goes on."""
        self._spending.replies += 1
        self._tell_of_new_sandbox()
        self._log.add_prompts(await self._guidance.steers())
        reply = await self.requester.reply()
        if reply.stop == "refusal":
            return TurnEnded("refused", reason=f"The model refused. {reply.stop_detail}".strip())
        # JSON that was asked for can look just like a call that is written as text.
        parsed = ParsedReply(reply) if await self._fits(reply) else self._corrector.read(reply)
        reply = self._commit_reply(parsed.reply)
        answer = self._cut_answer + reply.text
        self._cut_answer = ""
        is_cut = reply.stop == "length"
        self._cuts = self._cuts + 1 if is_cut else 0
        if self._cuts == _MOST_CUT_OFF or (is_cut and not reply.calls and not reply.text.strip()):
            self._log.skip_open_calls("Not run: the reply hit the output limit.")
            return TurnEnded("out_of_budget", "" if reply.calls else answer, _NO_ROOM)
        if reply.calls or reply.stop == "pause":
            return await self._answer_calls(reply)
        if mistake := self._corrector.judge(answer, parsed.intent):
            return self._ask_again(mistake)
        if is_cut:
            self._cut_answer = answer
            self._log.add_prompts([_GO_ON])
            return None
        if problem := await self._problem_with(answer):
            return self._refuse_answer(problem)
        return await self._end_with(answer)

    def _tell_of_new_sandbox(self) -> None:
        gate = self._agent.gate
        if gate.traits.sandbox == self._sandbox:
            return
        self._sandbox = gate.traits.sandbox
        note = _NEW_POLICY.format(policy=gate.policy, description=gate.traits.description)
        self._conversation.add(UserMessage(note, "host"))
        self._guidance.sandbox_changed()

    async def _answer_calls(self, reply: AssistantMessage) -> TurnEnded | None:
        agent = self._agent
        limit = agent.context.result_limit
        watch = partial(agent.adviser.watch, model=agent.model)
        record = self._log.add_result
        journal = self._conversation.journal
        was_warned = self._log.repeats.has_warned
        self._corrector.note_calls(reply)
        try:
            for call in reply.calls:
                await self._conversation.saved()
                self._log.start_call()
                result = await self._toolbox.answer(
                    call,
                    reply.stop,
                    agent.gate,
                    self._emit,
                    limit,
                    watch=watch,
                    record=record,
                    save_partial=journal.save_partial if journal else None,
                )
                if result.outcome == "denied":
                    self._log.skip_open_calls("Not run: an earlier call was denied.")
                    return TurnEnded("denied", reason="A call was denied, so the turn has ended.")
        except (Exception, asyncio.CancelledError):
            self._log.skip_open_calls("Interrupted before it ran.")
            raise
        if self._corrector.is_out_of_attempts:
            return TurnEnded("failed", reason=_CORRECTIONS_FAILED)
        if was_warned and self._log.repeats.is_stuck:
            summary = ""
            if self._may_wrap_up():
                summary, _ = await self._wrap_up()
            return TurnEnded("out_of_budget", summary, _STUCK)
        return None

    def _ask_again(self, mistake: Mistake) -> TurnEnded | None:
        if self._corrector.is_out_of_attempts:
            return TurnEnded("failed", reason=_CORRECTIONS_FAILED)
        self.requester.change_format_if_needed()
        self._log.add_prompts([self._corrector.correction_for(mistake)])
        return None

    async def _fits(self, reply: AssistantMessage) -> bool:
        """Whether a form was asked for, and this reply completes an answer that has it."""
        if reply.calls or not self._guidance.answer_format:
            return False
        return not await self._problem_with(self._cut_answer + reply.text)

    async def _problem_with(self, answer: str) -> str:
        answer_format = self._guidance.answer_format
        return await asyncio.to_thread(answer_format.problem_with, answer) if answer_format else ""

    def _refuse_answer(self, problem: str) -> TurnEnded | None:
        self._unfit_answers += 1
        if self._unfit_answers > self._agent.budget.healing_attempts:
            return TurnEnded("failed", reason=_NO_ANSWER_FITS.format(problem=problem))
        note = _UNFIT_ANSWER.format(problem=problem)
        self._log.add_prompts([UserMessage(note, "host", label=_UNFIT_LABEL)])
        return None

    async def _end_with(self, answer: str) -> TurnEnded | None:
        """The turn is done, unless the user has more to say or the model needs its reminder."""
        # With the budget spent, waiting steers are better off starting a turn of their own.
        if self._spending.limit_reached:
            return TurnEnded("done", answer)
        reminder = "" if self._was_reminded else await self._agent.adviser.reminder()
        if steers := await self._guidance.steers():
            self._log.add_prompts(steers)
        elif reminder:
            self._was_reminded = True
            self._log.add_note(UserMessage(reminder, label=_REMINDER_LABEL))
        else:
            return TurnEnded("done", answer)
        return None

    def _may_wrap_up(self) -> bool:
        # A summary of unfinished work would not have the form that the answer must have.
        may_summarise = self._guidance.answer_format is None
        return self._agent.budget.wrap_up and may_summarise and not self._is_subagent

    async def _wind_down(self, reason: str) -> TurnEnded:
        """Get the user a partial answer. If none comes, allow a few more steps, twice at most."""
        for overruns_left in reversed(range(_MOST_OVERRUNS + 1)):
            summary, may_go_on = await self._wrap_up()
            if not (may_go_on and overruns_left and self._log.made_progress):
                break
            self._log.add_prompts([_MORE_STEPS])
            for _ in range(_ROUNDS_PER_OVERRUN):
                if end := await self._round():
                    return end
        return TurnEnded("out_of_budget", summary, reason)

    async def _wrap_up(self) -> tuple[str, bool]:
        """Ask for a summary, and run no call. Also say whether more steps may get a better one."""
        self._log.add_prompts([_WRAP_UP])
        try:
            reply = await self.requester.reply(may_call=False)
        except (ProviderError, ContextExhausted) as error:
            self._emit(Notice(f"The wrap-up failed. {error}", "warning"))
            return "", isinstance(error, ProviderError) and error.retryable
        if reply.stop == "refusal":
            return "", False
        if MARKUP_ALONE.match(reply.text):
            if reply.text or reply.reasoning:
                self._emit(ReplyDiscarded("not an answer"))
            return "", True
        said = tuple(block for block in reply.content if not isinstance(block, ToolCall))
        summary = self._commit_reply(replace(reply, content=said)).text
        # Words that come with a call may only announce it.
        return summary, bool(reply.calls)

    async def _brief(self) -> None:
        agent = self._agent
        if briefing := await agent.adviser.briefing(agent.model, self._conversation.view()):
            self._log.add_note(briefing)

    async def _tell_news(self) -> None:
        agent = self._agent
        if news := await agent.adviser.news(agent.model, self._conversation.view()):
            self._log.add_note(news)

    def _commit_reply(self, reply: AssistantMessage) -> AssistantMessage:
        reply = self._log.add_reply(reply)
        if not reply.usage:  # The server reported none, so the budget is charged an estimate.
            written = (characters_in(reply) + len(reply.reasoning)) // CHARACTERS_PER_TOKEN
            provider = self._agent.provider
            estimate = Usage(self.requester.compactor.tokens, written)
            self._spending.pay(provider.name, provider.model, estimate)
        return reply

    def _emit(self, event: Event) -> None:
        # A subagent's usage is paid for when it is relayed to the outermost turn.
        if isinstance(event, UsageReported) and not self._is_subagent:
            self._spending.pay(event.provider, event.model, event.usage)
        elif isinstance(event, PermissionDecided):
            self._corrector.note_call_reached_gate()
        elif isinstance(event, CallBegun) and not self._agent.gate.current_policy.is_changing:
            # What started during a change could outlast it, under the old policy.
            self._toolbox.prepare(event.name)
        self._listener(event)
