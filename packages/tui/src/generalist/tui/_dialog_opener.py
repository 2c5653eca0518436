"""Opening the dialogs that the user asks for."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from generalist import core
from generalist.core import CommandError, Connection, Event, TableShown
from generalist.core._internal import ListSessions, SessionsShown
from generalist.render._internal import before_comments
from generalist.tui._browsing import Browsing
from generalist.tui._main_screen import MainScreen
from generalist.tui._question_dock import QuestionDock
from generalist.tui._reasoning_log import ReasoningLog
from generalist.tui._terminal import TerminalApp

if TYPE_CHECKING:
    from generalist.tui._dialogs.queue import QueueDialog
    from generalist.tui._dialogs.review import ReviewDialog


class DialogOpener:
    """Each dialog is imported when it is first opened, to keep it off the start-up path.

    `give_back` takes text for which the draft has no room.
    """

    def __init__(
        self,
        app: TerminalApp[Any],
        main_screen: MainScreen,
        connection: Connection,
        questions: QuestionDock,
        browsing: Browsing,
        give_back: Callable[[str], None],
    ) -> None:
        self._app = app
        self._main_screen = main_screen
        self._composer = main_screen.composer
        self._connection = connection
        self._questions = questions
        self._browsing = browsing
        self._give_back = give_back
        self._shows_sessions = False
        self._reasoning = ReasoningLog()
        self._queue_dialog: QueueDialog | None = None
        self._review_dialog: ReviewDialog | None = None

    def feed(self, event: Event) -> None:
        self._reasoning.feed(event, in_call=bool(self._connection.state.running_calls))
        if self._queue_dialog:
            self._queue_dialog.feed(event)
        if self._review_dialog:
            self._review_dialog.review.feed(event)

    async def open_help(self, keys: TableShown) -> None:
        from generalist.tui._dialogs.help import HelpDialog

        commands = await self._connection.ask(core.ListCommands())
        self._app.push_screen(HelpDialog(keys, commands))

    def open_queue(self) -> None:
        from generalist.tui._dialogs.queue import QueueDialog

        def closed(_: None) -> None:
            self._queue_dialog = None

        self._queue_dialog = QueueDialog(self._connection, lambda: not self._composer.draft.text)
        self._app.push_screen(self._queue_dialog, closed)

    def open_review(self, changes: core.ChangesShown) -> None:
        from generalist.tui._dialogs.review import ReviewDialog

        def closed(comments: str | None) -> None:
            self._review_dialog = None
            self._questions.last_key_at = time.monotonic()
            if comments:
                self._add_comments(comments)
            self._questions.let_go("review")

        if self._main_screen.selecting:
            self._browsing.end_selecting()
        if not self._review_dialog:
            self._questions.hold("review")
            self._review_dialog = ReviewDialog(self._connection, changes)
            self._app.push_screen(self._review_dialog, closed)

    def _add_comments(self, comments: str) -> None:
        draft = self._composer.draft
        gap = before_comments(draft.whole)
        if gap is None:
            self._give_back(comments)
        else:
            draft.caret = len(draft.text)
            self._composer.insert(gap + comments)
            self._composer.close_menu()
            self._main_screen.draw()

    def open_reasoning(self) -> None:
        from generalist.tui._dialogs.reasoning import ReasoningDialog

        self._app.push_screen(ReasoningDialog(self._reasoning))

    def open_find(self) -> None:
        from generalist.tui._dialogs.search import FindDialog

        dialog = FindDialog(self._main_screen.transcript)

        def closed(_: None) -> None:
            # A question may lie beneath, which a key that was meant for the search must not answer.
            self._questions.last_key_at = max(self._questions.last_key_at, dialog.pressed_at)

        self._app.push_screen(dialog, closed)

    async def open_history(self) -> None:
        from generalist.tui._dialogs.search import HistoryDialog

        inputs = await self._connection.ask(core.ListInputs())
        self._app.push_screen(HistoryDialog(inputs), self._main_screen.put)

    async def open_sessions(self) -> None:
        try:
            self.show_sessions(await self._connection.ask(ListSessions()))
        except CommandError as error:
            self._main_screen.say(str(error))

    def show_sessions(self, sessions: SessionsShown) -> None:
        from generalist.tui._dialogs.sessions import SessionsDialog

        def closed(chosen: str | None) -> None:
            self._shows_sessions = False
            # A question may lie beneath, which a key that was meant for the list must not answer.
            self._questions.last_key_at = time.monotonic()
            if chosen and chosen != sessions.current:
                self._connection.send(core.Submit(f"/sessions {chosen}"))
            self._questions.let_go("sessions")

        if self._main_screen.selecting:
            self._browsing.end_selecting()
        if not self._shows_sessions:
            self._shows_sessions = True
            self._questions.hold("sessions")
            self._app.push_screen(SessionsDialog(self._connection, sessions), closed)

    def open_files(self) -> None:
        from generalist.tui._dialogs.search import FilesDialog

        self._app.push_screen(FilesDialog(self._connection), self._put_mention)

    def _put_mention(self, mention: str | None) -> None:
        if mention:
            draft = self._composer.draft
            follows_a_word = bool(draft.text[: draft.caret][-1:].strip())
            space = " " if follows_a_word else ""
            self._main_screen.put(f"{space}{mention.rstrip()} ")
