"""Noticing that a reply is neither a usable call nor an answer, and what to say about that."""

from dataclasses import replace
from enum import Enum, auto
from typing import TYPE_CHECKING

from generalist.core._events import EventListener, ReplyDiscarded, TextDelta
from generalist.core._lazy import lazy_regex
from generalist.core._loop.model_changes import CallFormat
from generalist.core._loop.toolbox import Toolbox
from generalist.core._messages import AssistantMessage, UserMessage
from generalist.core._model.fenced import FencedProvider
from generalist.core._model.turn_history import as_repeated_task, latest_prompt
from generalist.core._model.wording import is_a_guess
from generalist.core._model.written_calls import CallIntent, ParsedReply, read_reply

if TYPE_CHECKING:
    from generalist.core._loop.agent import Agent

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
# A server with the wrong template lets a model's special tokens through as text.
_NO_WORDS = lazy_regex(r"(\s|<\|[\w.-]+\|>|</?(s|think|end_of_turn)>)*+")


class Mistake(Enum):
    """What is wrong with a reply that has no call."""

    EMPTY = auto()
    CALL_AS_TEXT = auto()
    GUESS = auto()
    """A small model has answered without running anything."""


class Corrector:
    """Judges the replies of one turn, and counts how many in a row were of no use.

    It also tells `call_format` how well native calls are going.
    """

    def __init__(
        self, agent: "Agent", toolbox: Toolbox, call_format: CallFormat, emit: EventListener
    ) -> None:
        self._agent = agent
        self._conversation = agent.conversation
        self._toolbox = toolbox
        self._call_format = call_format
        self._emit = emit
        self._unfit_replies = 0
        self._has_guessed = False

    @property
    def is_out_of_attempts(self) -> bool:
        return self._unfit_replies > self._agent.budget.healing_attempts

    def read(self, reply: AssistantMessage) -> ParsedReply:
        """Turn a call that came as text into a real call, if it is clearly meant to run."""
        history = self._conversation.view()
        is_small = self._agent.model.is_small
        parsed = read_reply(reply, self._toolbox.specs, history, is_small=is_small)
        if parsed.intent is CallIntent.RUN:
            self._emit(ReplyDiscarded("it is a call, written as text", is_call=True))
            if parsed.reply.text:
                self._emit(TextDelta(parsed.reply.text))
            self._call_format.note_failure()
        elif any(map(self._toolbox.is_fit, parsed.reply.calls)):
            self._call_format.note_success(is_call=True)
        elif reply.calls and reply.stop != "length":
            self._call_format.note_failure()
        return parsed

    def note_calls(self, reply: AssistantMessage) -> None:
        """A reply with calls counts as unfit until one of them reaches the gate."""
        if reply.calls and reply.stop != "length":
            self._unfit_replies += 1

    def note_call_reached_gate(self) -> None:
        self._unfit_replies = 0

    def judge(self, answer: str, intent: CallIntent | None) -> Mistake | None:
        """Count a reply that has no call. Returns its mistake, or `None` if it is an answer."""
        if _NO_WORDS.fullmatch(answer):
            mistake = Mistake.EMPTY
        elif intent is CallIntent.UNCLEAR:
            mistake = Mistake.CALL_AS_TEXT
        elif self._is_a_guess(answer):
            mistake = Mistake.GUESS
            self._has_guessed = True
        else:
            self._call_format.note_success(is_call=False)
            return None
        self._call_format.note_failure()
        self._unfit_replies += 1
        return mistake

    def correction_for(self, mistake: Mistake) -> UserMessage:
        """What to tell the model, in words that fit the call format that it now uses."""
        if mistake is Mistake.EMPTY:
            return _EMPTY
        if mistake is Mistake.CALL_AS_TEXT:
            return _NOT_A_BLOCK if isinstance(self._agent.provider, FencedProvider) else _NOT_RUN
        task = as_repeated_task(latest_prompt(self._conversation.view()))
        return UserMessage(_GUESSED.format(task=task), "host", label=_GUESSED_LABEL)

    def _is_a_guess(self, answer: str) -> bool:
        # This is said once at most, since the model may have been right to run nothing.
        if self._has_guessed or self._unfit_replies:
            return False
        if not (self._agent.model.is_small and self._toolbox.specs):
            return False
        return is_a_guess(answer, self._conversation.view())
