"""What the keys of the main screen do. `_key_table.py` binds them."""

from contextlib import ExitStack
from typing import Any

from generalist import core
from generalist.core import CommandError, Connection, Notice
from generalist.core._internal import one_line
from generalist.render._internal import clipboard_mention, edit_line
from generalist.tui._browsing import Browsing
from generalist.tui._composer.composer import Composer
from generalist.tui._dialog_opener import DialogOpener
from generalist.tui._main_screen import MainScreen
from generalist.tui._question_dock import QuestionDock
from generalist.tui._terminal import TerminalApp

_FAST_ROWS = 20
_STRIP_SHOWN = "Activity, to-do list and queue show when there are any."
_STRIP_HIDDEN = "Activity, to-do list and queue are hidden. Ctrl+T shows them."
_DRAFT_IN_THE_WAY = "Send or clear your draft first."


class Actions:
    """All that a key can do. Its own methods are for the session, the draft and the terminal."""

    def __init__(
        self, app: TerminalApp[Any], main_screen: MainScreen, connection: Connection
    ) -> None:
        self.composer: Composer = main_screen.composer
        self.questions = QuestionDock(app, main_screen, connection)
        self.browsing = Browsing(app, main_screen, self.questions)
        self.dialogs = DialogOpener(
            app, main_screen, connection, self.questions, self.browsing, self.give_back
        )
        self._app = app
        self._main_screen = main_screen
        self._transcript = main_screen.transcript
        self._connection = connection
        self._state = connection.state
        self._in_editor = False

    def escape(self) -> None:
        if self.composer.menu.items:
            self.composer.close_menu()
        elif interruption := self._state.interruption:
            self._connection.send(interruption)
        else:
            self.composer.clear()

    def interrupt_or_exit(self) -> None:
        if interruption := self._state.interruption:
            self._connection.send(interruption)
        else:
            self._app.exit()

    def next_policy(self) -> None:
        self._connection.send(core.Submit("/policy next"))

    def delete_or_exit(self) -> None:
        if self.composer.draft.text:
            self.composer.delete(lambda draft: draft.right())
        elif not (self._state.busy or self._state.is_submitting):
            self._app.exit()

    def give_back(self, text: str) -> None:
        """Put text in the composer, or in the history if a draft is in the way."""
        if self.composer.draft.text or self._in_editor:
            self.composer.history.add(text)
            self._connection.send(core.RememberInput(text))
            kept = f"Not sent: {one_line(text, 60)}. Ctrl+R brings it back."
            self._transcript.feed(Notice(kept, "warning"))
        else:
            self.composer.replace(text)
            self._main_screen.draw()

    def restore_failed(self) -> None:
        if not self._state.status.failed_prompt:
            self._main_screen.say("No prompt has failed.")
        elif self.composer.draft.text:
            self._main_screen.say(_DRAFT_IN_THE_WAY)
        else:
            self.composer.replace(self._state.status.failed_prompt)

    def restore_queued_or_scroll(self) -> None:
        queue = self._state.queue
        if queue and not self.composer.draft.text:
            self._connection.send(core.RestoreQueued(max(item.id for item in queue)))
        else:
            self.browsing.scroll(-_FAST_ROWS)

    def toggle_strip(self) -> None:
        screen = self._main_screen
        screen.shows_strip = not screen.shows_strip
        screen.say(_STRIP_SHOWN if screen.shows_strip else _STRIP_HIDDEN)

    def redraw(self) -> None:
        self._main_screen.refresh()

    def suspend(self) -> None:
        if self._app.terminal:
            self._app.terminal.suspend_job()

    def open_editor(self) -> None:
        if not self._in_editor:
            self._in_editor = True
            self.questions.hold("editor")
            self._app.run_worker(self._edit())

    async def attach_clipboard(self) -> None:
        """Later keys wait for this, so that a quick Enter sends the image too."""
        try:
            self.composer.attach(await clipboard_mention(self._state.status.cwd))
        except CommandError as error:
            self._transcript.feed(Notice(str(error), "warning"))

    async def _edit(self) -> None:
        terminal = self._app.terminal
        try:
            with terminal.lent() if terminal else ExitStack():
                self.composer.replace(await edit_line(self.composer.draft.whole))
        except CommandError as error:
            self._transcript.feed(Notice(str(error), "error"))
        self._in_editor = False
        self._main_screen.draw()
        self.questions.let_go("editor")
