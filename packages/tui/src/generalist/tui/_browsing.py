"""Reading the conversation: scrolling, folding, selecting and copying."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from textual import events

from generalist import core
from generalist.core import Notice
from generalist.render._internal import copy_on_desktop
from generalist.tui._function_keys import advertised
from generalist.tui._main_screen import MainScreen
from generalist.tui._question_dock import QuestionDock
from generalist.tui._terminal import TerminalApp

_LEFT_BUTTON = 1
_LATEST = "Latest — following new messages."
_TOP = "Top of transcript."


class Browsing:
    """What keys and the mouse do to the transcript, with a word about it in the status line."""

    def __init__(
        self, app: TerminalApp[Any], main_screen: MainScreen, questions: QuestionDock
    ) -> None:
        self._app = app
        self._main_screen = main_screen
        self._transcript = main_screen.transcript
        self._questions = questions
        self._frozen = ExitStack()

    def scroll(self, rows: int = 0, *, pages: int = 0) -> None:
        if pages:
            self._transcript.scroll_pages(pages)
        else:
            self._transcript.scroll_rows(rows)
        self._main_screen.say(_LATEST if self._transcript.following else "")

    def jump_to_top(self) -> None:
        self._transcript.jump_to_top()
        self._main_screen.say(_TOP)

    def jump_to_latest(self) -> None:
        self._transcript.jump_to_latest()
        self._main_screen.say(_LATEST)

    def toggle_bookmark(self) -> None:
        self._main_screen.say(self._transcript.toggle_bookmark())

    def toggle_folded(self) -> None:
        folded = self._transcript.toggle_folded()
        self._main_screen.say(f"Tool calls are {'folded' if folded else 'unfolded'}.")

    def copy(self, request: core.CopyRequested) -> None:
        def report(sentence: str) -> None:
            self._transcript.feed(Notice(sentence))

        self._app.run_worker(self._copy(request.text, request.what, report))

    def use_mouse(self, event: events.MouseEvent) -> None:
        """Dragging over the conversation selects, and letting go copies."""
        if isinstance(event, events.MouseUp):
            text = self._transcript.end_drag(event.screen_offset)
            if text.strip():
                self._app.run_worker(self._copy(text, "the selection", self._main_screen.say))
        elif event.button != _LEFT_BUTTON:
            return
        elif isinstance(event, events.MouseDown):
            self._transcript.begin_drag(event.screen_offset)
        elif not self._transcript.drag_to(event.screen_offset):
            self._main_screen.say(f"To select outside the conversation, use {advertised('F3')}.")

    async def _copy(self, text: str, what: str, report: Callable[[str], None]) -> None:
        self._app.copy_to_clipboard(text)
        if await copy_on_desktop(text):
            report(f"Copied {what}.")
        else:
            select = advertised("F3")
            report(f"Asked the terminal to copy {what}. If it did not, use {select}.")

    def begin_selecting(self) -> None:
        if self._main_screen.selecting or not self._main_screen.is_active:
            return
        self._main_screen.selecting = True
        self._questions.hold("selection")
        self._transcript.paused = True
        self._main_screen.composer.close_menu()
        self._app.write_now(self._main_screen.echo())
        self._frozen.enter_context(self._app.batch_update())
        if terminal := self._app.terminal:
            terminal.capture_mouse(False)
            self._frozen.callback(terminal.capture_mouse, True)

    def end_selecting(self) -> None:
        self._frozen.close()
        self._main_screen.selecting = False
        self._transcript.paused = False
        self._main_screen.refresh(layout=True)
        self._questions.let_go("selection")
