"""A conversation on a terminal that takes no escape sequences. Its driver edits the line."""

import asyncio
import time
from contextlib import ExitStack

from generalist import core
from generalist.core import Event, Notice, Session, as_prompt, sanitise
from generalist.core._internal import DECISION_KEYS, Question
from generalist.repl._plain.printer import Printer
from generalist.repl._plain.stdin import typed_text, without_echo
from generalist.repl._signals import on_sigint

_READING_TIME = 0.3
_WORDS = {"yes": "y", "no": "n"}


class Teletype:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._left = asyncio.Event()
        self._printer = Printer(on_broken=self._left.set)
        self._scrollback = self._printer.transcript.scrollback
        self._question: Question | None = None
        self._answerable_at = 0.0
        self._hiding = ExitStack()
        self._cue: asyncio.TimerHandle | None = None

    async def run(self, prompt: str) -> None:
        self._session.subscribe(self._on_event)
        self._session.start()
        self._session.submit(prompt)
        reading = asyncio.create_task(self._read())
        reading.add_done_callback(lambda _: self._left.set())
        try:
            with on_sigint(self._on_sigint):
                await self._left.wait()
            if reading.done():
                reading.result()
        finally:
            self._left.set()
            reading.cancel()
            self._hiding.close()
            self._printer.close()

    async def _read(self) -> None:
        while (text := await typed_text()) is not None:
            self._scrollback.end_line(echoed=True)
            if not self._answer(text):
                waiting = len(self._session.queue.items)
                self._session.remember_input(_line(text))
                self._session.submit(_line(text))
                if len(self._session.queue.items) > waiting:
                    self._printer.feed(Notice("Queued. /queue lists what is waiting."))
            self._cue_after(0.05)

    def _answer(self, text: str) -> bool:
        """Returns whether the text was an answer. Anything else is a prompt, and so is not lost."""
        question = self._question
        word = text.strip().lower()
        if question is None or time.monotonic() < self._answerable_at:
            return False
        answers = _answers(question)
        if isinstance(question, core.TextAsked):
            self._session.answer(question.id, (_line(text) if question.is_line else text) or None)
        elif (word := _WORDS.get(word, word)) in answers:
            self._session.answer(question.id, answers[word])
        else:
            return word.isdigit()
        return True

    def _on_sigint(self) -> None:
        if self._question and not isinstance(self._question, core.PermissionAsked):
            self._session.answer(self._question.id, None)
        elif self._session.status.busy:
            self._session.interrupt()
        else:
            self._left.set()

    def _on_event(self, event: Event) -> None:
        if self._left.is_set():
            return
        self._printer.feed(event)
        match event:
            case core.TextAsked(secret=True):  # with no wait, in which it would be a prompt
                self._question = event
                self._answerable_at = 0.0
                self._hiding.enter_context(without_echo())
                self._cue_after(0)
            case core.PermissionAsked() | core.ChoiceAsked() | core.TextAsked():
                self._question = event
                self._answerable_at = time.monotonic() + _READING_TIME
                self._cue_after(_READING_TIME)
            case core.QuestionClosed():
                self._question = None
                self._hiding.close()
                self._cue_after(0.05)
            case core.BusyChanged(busy=False) | core.ConversationOpened() | Notice():
                self._cue_after(0.05)
            case core.ExitRequested():
                self._left.set()

    def _cue_after(self, seconds: float) -> None:
        """Ask for input once the events of this moment have been printed."""
        if self._cue:
            self._cue.cancel()
        if self._question:
            seconds = max(seconds, self._answerable_at - time.monotonic())
        self._cue = asyncio.get_running_loop().call_later(seconds, self._write_cue)

    def _write_cue(self) -> None:
        if not self._left.is_set() and (self._question or not self._session.status.busy):
            self._scrollback.write(sanitise(_cue(self._question)), object())
            self._printer.flush()


def _line(text: str) -> str:
    """Nothing marks a paste here, but only a paste has several lines."""
    return as_prompt(text) if "\n" in text else text


def _answers(question: Question) -> dict[str, str]:
    match question:
        case core.PermissionAsked(_, request):
            return {DECISION_KEYS[choice]: choice for choice in request.choices}
        case core.ChoiceAsked(_, _, options) if options:
            numbered = {str(number): option.value for number, option in enumerate(options, 1)}
            return {"": options[0].value, **numbered}
    return {}


def _cue(question: Question | None) -> str:
    match question:
        case core.PermissionAsked(_, request):
            choices = [f"{DECISION_KEYS[c]}  {request.label(c)}" for c in request.choices]
            return "\n".join([*choices, f"Allow? [{'/'.join(_answers(question))}] "])
        case core.ChoiceAsked(_, title, options):
            choices = [f"{number}  {option.label}" for number, option in enumerate(options, 1)]
            return "\n".join([title, *choices, "Number [1]: "])
        case core.TextAsked(secret=True):
            return f"{question.title} (it stays hidden; none cancels): "
        case core.TextAsked(_, title, initial):
            return "\n".join(
                filter(
                    None,
                    [title, initial, f"{'New text' if initial else 'Answer'} (none cancels): "],
                )
            )
    return "> "
