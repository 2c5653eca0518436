"""What the keys of the main screen do. `_key_table.py` binds them."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from textual import events

from generalist import core
from generalist.core import CommandError, Connection, Event, Notice, TableShown
from generalist.core._internal import ListSessions, SessionsShown, one_line
from generalist.render._internal import (
    before_comments,
    clipboard_mention,
    copy_on_desktop,
    edit_line,
)
from generalist.tui._composer.composer import Composer
from generalist.tui._function_keys import advertised
from generalist.tui._main_screen import MainScreen
from generalist.tui._reasoning_log import ReasoningLog
from generalist.tui._terminal import TerminalApp

if TYPE_CHECKING:
    from generalist.tui._dialogs.frame import Dialog
    from generalist.tui._dialogs.queue import QueueDialog
    from generalist.tui._dialogs.review import ReviewDialog

_FAST_ROWS = 20
_LEFT_BUTTON = 1
_LATEST = "Latest — following new messages."
_TOP = "Top of transcript."
_STRIP_SHOWN = "Activity, to-do list and queue show when there are any."
_STRIP_HIDDEN = "Activity, to-do list and queue are hidden. Ctrl+T shows them."
_KEYS_FOR_READING = {
    "ctrl+up",
    "ctrl+down",
    "shift+home",
    "shift+end",
    "ctrl+f",
    "ctrl+o",
    "alt+g",
    "f6",
    "alt+s",
}
_DRAFT_IN_THE_WAY = "Send or clear your draft first."


class Actions:
    """What the keys and the session's requests do to the dashboard, apart from editing the draft.

    It opens the dialogs, that of the session's open question among them. Each is imported when it
    is first opened, to keep it off the start-up path.
    """

    def __init__(
        self, app: TerminalApp[Any], main_screen: MainScreen, connection: Connection
    ) -> None:
        self.composer: Composer = main_screen.composer
        self.last_key_at = -math.inf
        """When the user last typed on the main screen, for the type-ahead guard."""
        self.holds_questions = False
        self._app = app
        self._main_screen = main_screen
        self._transcript = main_screen.transcript
        self._connection = connection
        self._state = connection.state
        self._in_editor = False
        self._shows_sessions = False
        self._takes_late_secret = False
        self._reasoning = ReasoningLog()
        self._queue_dialog: QueueDialog | None = None
        self._review_dialog: ReviewDialog | None = None
        self._question_dialogs: dict[int, Dialog[str]] = {}
        """By the id of the question, until the session has closed it."""
        self._frozen = ExitStack()

    def feed(self, event: Event) -> None:
        self._reasoning.feed(event, in_call=bool(self._state.running_calls))
        if self._queue_dialog:
            self._queue_dialog.feed(event)
        if self._review_dialog:
            self._review_dialog.review.feed(event)
        if isinstance(event, core.StatusChanged | Notice):
            self._show_policy(event)

    @property
    def question_dialog(self) -> "Dialog[str] | None":
        question = self._state.question
        return self._question_dialogs.get(question.id) if question else None

    @property
    def permission_dialog(self) -> "Dialog[str] | None":
        is_permission = isinstance(self._state.question, core.PermissionAsked)
        return self.question_dialog if is_permission else None

    def is_for_conversation(self, key: str, dock: "Dialog[str]") -> bool:
        """Whether a key acts on the conversation while a question is docked below it.

        PgUp and PgDn take the two as one long page, with the question at its end.
        """
        if key == "pageup":
            return not dock.can_page(-1)
        if key == "pagedown":
            return not (self._transcript.following and dock.can_page(1))
        return key in _KEYS_FOR_READING

    def _show_policy(self, event: Event | None = None) -> None:
        """The dialog may cover the status line, and the notice that a policy was refused."""
        dialog = self.permission_dialog
        if not dialog:
            return
        dialog.show_footer(f"policy: {self._state.status.policy} · Shift+Tab changes it")
        if isinstance(event, Notice) and event.level == "error":
            dialog.remark = event.text
            dialog.redraw()

    def echo(self) -> None:
        """Show what a key has changed, without waiting for Textual's next frame."""
        changed = self._main_screen.echo()
        if changed and self._app.terminal:
            self._app.terminal.write(changed)

    def show_question(self) -> None:
        """Open the question's dialog, unless the user could not see it. Call it when they can."""
        question = self._state.question
        if question is None or question.id in self._question_dialogs:
            return
        is_covered = self._review_dialog or self._shows_sessions or self._takes_late_secret
        if self._main_screen.selecting or self._in_editor or is_covered or self.holds_questions:
            return
        from generalist.tui._dialogs.questions import question_dialog

        self.composer.close_menu()
        dialog = question_dialog(question, lambda: self.last_key_at, self._main_screen.make_room)

        def answered(answer: str | None) -> None:
            self._connection.send(core.Answer(question.id, answer, dialog.feedback))
            if self.question_dialog in (None, dialog):  # Otherwise the next one has the room.
                self._main_screen.make_room(0)
            self.put(dialog.typed)
            if dialog.is_too_late:
                self._takes_late_secret = False
                self.last_key_at = time.monotonic()
                self.show_question()

        self._question_dialogs[question.id] = dialog
        self._show_policy()
        self._app.push_screen(dialog, answered)

    def close_question(self, question_id: int) -> None:
        dialog = self._question_dialogs.pop(question_id, None)
        if dialog:
            dialog.withdraw()
            self._takes_late_secret = dialog.is_too_late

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
            self.scroll(-_FAST_ROWS)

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

    def toggle_strip(self) -> None:
        screen = self._main_screen
        screen.shows_strip = not screen.shows_strip
        screen.say(_STRIP_SHOWN if screen.shows_strip else _STRIP_HIDDEN)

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
        self._transcript.paused = True
        self.composer.close_menu()
        self.echo()
        self._frozen.enter_context(self._app.batch_update())
        if terminal := self._app.terminal:
            terminal.capture_mouse(False)
            self._frozen.callback(terminal.capture_mouse, True)

    def end_selecting(self) -> None:
        self._frozen.close()
        self._main_screen.selecting = False
        self._transcript.paused = False
        self._main_screen.refresh(layout=True)
        self.show_question()

    def redraw(self) -> None:
        self._main_screen.refresh()

    def suspend(self) -> None:
        if self._app.terminal:
            self._app.terminal.suspend_job()

    def open_editor(self) -> None:
        if not self._in_editor:
            self._in_editor = True
            self._app.run_worker(self._edit())

    async def open_help(self, keys: TableShown) -> None:
        from generalist.tui._dialogs.help import HelpDialog

        commands = await self._connection.ask(core.ListCommands())
        self._app.push_screen(HelpDialog(keys, commands))

    def open_queue(self) -> None:
        from generalist.tui._dialogs.queue import QueueDialog

        def closed(_: None) -> None:
            self._queue_dialog = None

        self._queue_dialog = QueueDialog(self._connection, lambda: not self.composer.draft.text)
        self._app.push_screen(self._queue_dialog, closed)

    def open_review(self, changes: core.ChangesShown) -> None:
        from generalist.tui._dialogs.review import ReviewDialog

        def closed(comments: str | None) -> None:
            self._review_dialog = None
            self.last_key_at = time.monotonic()
            if comments:
                self._add_comments(comments)
            self.show_question()

        if self._main_screen.selecting:
            self.end_selecting()
        if not self._review_dialog:
            self._review_dialog = ReviewDialog(self._connection, changes)
            self._app.push_screen(self._review_dialog, closed)

    def _add_comments(self, comments: str) -> None:
        draft = self.composer.draft
        gap = before_comments(draft.whole)
        if gap is None:
            self.give_back(comments)
        else:
            draft.caret = len(draft.text)
            self.composer.insert(gap + comments)
            self.composer.close_menu()
            self._main_screen.draw()

    def open_reasoning(self) -> None:
        from generalist.tui._dialogs.reasoning import ReasoningDialog

        self._app.push_screen(ReasoningDialog(self._reasoning))

    def open_find(self) -> None:
        from generalist.tui._dialogs.search import FindDialog

        dialog = FindDialog(self._transcript)

        def closed(_: None) -> None:
            # A question may lie beneath, which a key that was meant for the search must not answer.
            self.last_key_at = max(self.last_key_at, dialog.pressed_at)

        self._app.push_screen(dialog, closed)

    async def open_history(self) -> None:
        from generalist.tui._dialogs.search import HistoryDialog

        inputs = await self._connection.ask(core.ListInputs())
        self._app.push_screen(HistoryDialog(inputs), self.put)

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
            self.last_key_at = time.monotonic()
            if chosen and chosen != sessions.current:
                self._connection.send(core.Submit(f"/sessions {chosen}"))
            self.show_question()

        if self._main_screen.selecting:
            self.end_selecting()
        if not self._shows_sessions:
            self._shows_sessions = True
            self._app.push_screen(SessionsDialog(self._connection, sessions), closed)

    def open_files(self) -> None:
        from generalist.tui._dialogs.search import FilesDialog

        self._app.push_screen(FilesDialog(self._connection), self._put_mention)

    async def attach_clipboard(self) -> None:
        """Later keys wait for this, so that a quick Enter sends the image too."""
        try:
            self.composer.attach(await clipboard_mention(self._state.status.cwd))
        except CommandError as error:
            self._transcript.feed(Notice(str(error), "warning"))

    def _put_mention(self, mention: str | None) -> None:
        if mention:
            draft = self.composer.draft
            follows_a_word = bool(draft.text[: draft.caret][-1:].strip())
            space = " " if follows_a_word else ""
            self.put(f"{space}{mention.rstrip()} ")

    def put(self, text: str | None) -> None:
        """Add what a dialog has given to the draft."""
        if text:
            self.composer.paste(text)
            self.composer.close_menu()
            self._main_screen.draw()

    async def _edit(self) -> None:
        terminal = self._app.terminal
        try:
            with terminal.lent() if terminal else ExitStack():
                self.composer.replace(await edit_line(self.composer.draft.whole))
        except CommandError as error:
            self._transcript.feed(Notice(str(error), "error"))
        self._in_editor = False
        self._main_screen.draw()
        self.show_question()
