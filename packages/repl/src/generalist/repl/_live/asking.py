"""The open question, and making sure that only a key that is meant for it answers it."""

import asyncio
import time
from collections.abc import Callable

from prompt_toolkit.document import Document
from rich.segment import Segment

from generalist import core
from generalist.core import Decision, Notice, Session
from generalist.core._internal import DECISION_KEYS, Question, reveal
from generalist.render import Line, NoticeBlock, TextBlock, Theme, fit
from generalist.repl._live.composer import Composer
from generalist.repl._live.rows import BOLD, list_rows

# In seconds: how long the source is shown before the choices, how long a draft must have rested,
# and how long a letter must stay alone before it is an answer and not the start of a word.
_READING = 0.25
_RESTING = 1.5
_ALONE = 0.5
_LIST_ROWS = 10
_LABEL_ROWS = 3
_MOST_DOTS = 200


class Asking:
    """A question takes keys only while it is `ready`. Until then they go on into the draft."""

    def __init__(
        self,
        session: Session,
        composer: Composer,
        remark: Callable[[Notice], None],
        redraw: Callable[[], None],
    ) -> None:
        self._session = session
        self._composer = composer
        self._remark = remark
        self._redraw = redraw
        self.question: Question | None = None
        self.ready: Question | None = None
        self.letter = ""
        self.secret = ""
        self._chosen = 0
        self._digits = ""
        self._rested_at = 0.0
        self._set_aside: Document | None = None
        self._timer: asyncio.TimerHandle | None = None
        composer.buffer.on_text_changed += lambda _: self._on_typing()

    @property
    def decisions(self) -> dict[str, Decision]:
        if not isinstance(self.ready, core.PermissionAsked):
            return {}
        return {DECISION_KEYS[choice]: choice for choice in self.ready.request.choices}

    @property
    def is_secret(self) -> bool:
        return isinstance(self.question, core.TextAsked) and self.question.secret

    def open(self, question: Question) -> None:
        self.question = question
        self._chosen = 0
        self._digits = ""
        if self.is_secret:  # what went into the draft during a wait would be seen
            self.cancel_timer()
            self._get_ready()
        else:
            self._wait(_READING if isinstance(question, core.PermissionAsked) else 0)

    def close(self) -> None:
        self.cancel_timer()
        self.question = None
        self.ready = None
        self.letter = ""
        self.secret = ""
        if self._set_aside is not None:
            self._composer.buffer.reset(self._set_aside)
        self._set_aside = None

    def cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def press(self, key: str) -> None:
        """Take a printable key for a permission question."""
        if not self.letter and key.lower() in self.decisions:
            self.letter = key
            self._after(
                _ALONE * (2 if self.decisions[key.lower()].covers_more else 1), self.confirm
            )
        else:
            self.retract()
            self._composer.buffer.insert_text(key)

    def retract(self) -> None:
        """Another key has followed the letter, so that belongs to the draft."""
        if letter := self.letter:
            self.letter = ""
            self._composer.buffer.insert_text(letter)

    def hold(self, secret: str) -> None:
        """The draft gets only dots, so its history, undo and editor never have the secret."""
        self.secret = secret
        self._composer.replace("•" * min(len(secret), _MOST_DOTS))

    def move(self, step: int) -> None:
        if isinstance(self.ready, core.ChoiceAsked):
            self._chosen = max(min(self._chosen + step, len(self.ready.options) - 1), 0)
            self._digits = ""

    def number(self, digit: str) -> None:
        count = len(self.ready.options) if isinstance(self.ready, core.ChoiceAsked) else 0
        for digits in (self._digits + digit, digit):
            if 0 < int(digits) <= count:
                self._chosen = int(digits) - 1
                self._digits = digits
                return

    def confirm(self) -> None:
        match self.ready:
            case core.PermissionAsked():
                self._answer(self.decisions[self.letter.lower()])
            case core.ChoiceAsked(_, _, options):
                self._answer(options[self._chosen].value if options else None)
            case core.TextAsked(is_line=True):
                self._answer(self._composer.line)
            case core.TextAsked():
                self._answer(self.secret if self.is_secret else self._composer.text)

    def decline(self) -> None:
        self._answer(Decision.DENY_ONCE if self.decisions else None)

    def lines(self, width: int, height: int, theme: Theme) -> list[Line]:
        match self.ready:
            case core.PermissionAsked(_, request):
                return self._choices(request, width, theme)
            case core.ChoiceAsked(_, title, options):
                lines = _title(title, width, theme)
                items = [(f"{n}. {option.label}", "") for n, option in enumerate(options, 1)]
                whole = _if_cut(items[self._chosen][0], width, theme) if items else []
                room = min(height - len(lines) - len(whole), _LIST_ROWS)
                return lines + list_rows(items, self._chosen, width, room, theme) + whole
            case core.TextAsked(_, title):
                return _title(title, width, theme)
        if self.question and time.monotonic() < self._rested_at:
            return [fit([Segment("Pause typing to answer the question.", theme.warning)], width)]
        return []

    @property
    def hint(self) -> str:
        match self.ready:
            case core.PermissionAsked():
                return "Press a letter · Esc denies once"
            case core.ChoiceAsked():
                return "↑↓ or number, then Enter · Esc cancels"
            case core.TextAsked():
                return "Enter saves · Esc cancels"
        return ""

    def _choices(self, request: core.PermissionRequest, width: int, theme: Theme) -> list[Line]:
        lines = []
        for key, choice in self.decisions.items():
            label = core.TextShown("", reveal(request.label(choice)))
            style = theme.accent + BOLD
            for index, row in enumerate(TextBlock(label).lines(max(width - 5, 1), theme)):
                mark = "✓" if key == self.letter.lower() else " "
                lines.append([Segment(" " * 5 if index else f"{mark} {key}  ", style), *row])
        return lines

    def _answer(self, answer: str | None) -> None:
        question = self.question
        if isinstance(question, core.PermissionAsked) and answer:
            self._remark(Notice(f"You chose: {question.request.label(Decision(answer))}"))
        if question:
            self.close()
            self._session.answer(question.id, answer)
            self._redraw()

    def _on_typing(self) -> None:
        if self._set_aside is None:
            self._rested_at = time.monotonic() + _RESTING if self._composer.buffer.text else 0
            if self.question:
                self._wait(_READING)

    def _wait(self, least: float) -> None:
        self.ready = None
        self.letter = ""
        self._after(max(least, self._rested_at - time.monotonic()), self._get_ready)

    def _get_ready(self) -> None:
        self.ready = self.question
        self._composer.close_menu()
        if isinstance(self.ready, core.TextAsked):
            self._set_aside = self._composer.buffer.document
            self._composer.replace(self.ready.initial)
        self._redraw()

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self.cancel_timer()
        self._timer = asyncio.get_running_loop().call_later(seconds, action)


def _if_cut(label: str, width: int, theme: Theme) -> list[Line]:
    """The whole of a label that is too long for its row."""
    lines = NoticeBlock(Notice(label)).lines(width, theme)
    return lines[:_LABEL_ROWS] if len(lines) > 1 else []


def _title(title: str, width: int, theme: Theme) -> list[Line]:
    return TextBlock(core.TextShown(title, "")).lines(width, theme)
