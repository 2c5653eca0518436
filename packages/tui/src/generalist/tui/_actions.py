"""What the keys do, besides editing the draft."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from generalist import core
from generalist.core import CommandError, Event, Notice, Session, TableShown
from generalist.core._internal import one_line
from generalist.render._internal import edit_line
from generalist.tui._board import Board
from generalist.tui._composer.composer import Composer
from generalist.tui._dialogs.reasoning_log import ReasoningLog

if TYPE_CHECKING:
    from generalist.tui._app import Dashboard
    from generalist.tui._dialogs.queue import QueueDialog

_FAST_ROWS = 20
_LATEST = "Latest — following new messages."
_TOP = "Top of transcript."
_DRAFT_IN_THE_WAY = "Send or clear your draft first."


class Actions:
    """Each dialog is imported when it is first opened, to keep it off the start-up path."""

    def __init__(self, app: "Dashboard", board: Board, session: Session) -> None:
        self.composer: Composer = board.composer
        self._transcript = board.transcript
        self.in_editor = False
        self._app = app
        self._board = board
        self._session = session
        self._reasoning = ReasoningLog()
        self._queue_dialog: QueueDialog | None = None
        self._frozen = ExitStack()

    def feed(self, event: Event) -> None:
        self._reasoning.feed(event)
        if self._queue_dialog:
            self._queue_dialog.feed(event)

    def escape(self) -> None:
        if self.composer.menu.items:
            self.composer.close_menu()
        elif self._session.status.busy:
            self._session.interrupt()
        else:
            self.composer.clear()

    def interrupt_or_exit(self) -> None:
        if self._session.status.busy:
            self._session.interrupt()
        else:
            self._app.exit()

    def next_policy(self) -> None:
        self._session.submit("/policy next")

    def delete_or_exit(self) -> None:
        if self.composer.draft.text:
            self.composer.delete(lambda draft: draft.right())
        elif not self._session.status.busy:
            self._app.exit()

    def give_back(self, text: str | None) -> None:
        """Put text in the composer, or one Up away if a draft is in the way."""
        if text and (self.composer.draft.text or self.in_editor):
            self.composer.history.add(text)
            self._session.remember_input(text)
            kept = f"Not sent: {one_line(text, 60)}. Ctrl+R brings it back."
            self._transcript.feed(Notice(kept, "warning"))
        elif text:
            self.composer.replace(text)
            self._board.draw()

    def restore_failed(self) -> None:
        if not self._session.failed_prompt:
            self._board.say("No prompt has failed.")
        elif self.composer.draft.text:
            self._board.say(_DRAFT_IN_THE_WAY)
        else:
            self.composer.replace(self._session.failed_prompt)

    def restore_queued_or_scroll(self) -> None:
        queue = self._session.queue
        if queue.items and not self.composer.draft.text:
            self.give_back(queue.restore(max(item.id for item in queue.items)))
        else:
            self.scroll(-_FAST_ROWS)

    def scroll(self, rows: int = 0, *, pages: int = 0) -> None:
        if pages:
            self._transcript.scroll_pages(pages)
        else:
            self._transcript.scroll_rows(rows)
        self._board.say(_LATEST if self._transcript.following else "")

    def jump_to_top(self) -> None:
        self._transcript.jump_to_top()
        self._board.say(_TOP)

    def jump_to_latest(self) -> None:
        self._transcript.jump_to_latest()
        self._board.say(_LATEST)

    def toggle_bookmark(self) -> None:
        self._board.say(self._transcript.toggle_bookmark())

    def toggle_folded(self) -> None:
        folded = self._transcript.toggle_folded()
        self._board.say(f"Tool calls are {'folded' if folded else 'unfolded'}.")

    def copy(self, request: core.CopyRequested) -> None:
        self._app.copy_to_clipboard(request.text)
        sent = f"Asked the terminal to copy {request.what}. If it did not, select it with F3."
        self._transcript.feed(Notice(sent))

    def begin_selecting(self) -> None:
        if self._board.selecting or not self._board.is_active:
            return
        self._board.selecting = True
        self._transcript.paused = True
        self.composer.close_menu()
        self._app.echo()
        self._frozen.enter_context(self._app.batch_update())
        if terminal := self._app.terminal:
            terminal.capture_mouse(False)
            self._frozen.callback(terminal.capture_mouse, True)

    def end_selecting(self) -> None:
        self._frozen.close()
        self._board.selecting = False
        self._transcript.paused = False
        self._board.refresh(layout=True)
        self._app.questions.show()

    def redraw(self) -> None:
        self._board.refresh()

    def suspend(self) -> None:
        if self._app.terminal:
            self._app.terminal.suspend_job()

    def open_editor(self) -> None:
        if not self.in_editor:
            self.in_editor = True
            self._app.run_worker(self._edit())

    def open_help(self, keys: TableShown) -> None:
        from generalist.tui._dialogs.help import HelpDialog

        self._app.push_screen(HelpDialog(keys, self._session.commands))

    def open_queue(self) -> None:
        from generalist.tui._dialogs.queue import QueueDialog

        def closed(text: str | None) -> None:
            self._queue_dialog = None
            self.give_back(text)

        self._queue_dialog = QueueDialog(self._session, lambda: not self.composer.draft.text)
        self._app.push_screen(self._queue_dialog, closed)

    def open_reasoning(self) -> None:
        from generalist.tui._dialogs.reasoning import ReasoningDialog

        self._app.push_screen(ReasoningDialog(self._reasoning))

    def open_find(self) -> None:
        from generalist.tui._dialogs.find import FindDialog

        self._app.push_screen(FindDialog(self._transcript))

    async def open_history(self) -> None:
        from generalist.tui._dialogs.history import HistoryDialog

        self._app.push_screen(HistoryDialog(await self._session.input_history()), self.put)

    def open_files(self) -> None:
        from generalist.tui._dialogs.files import FilesDialog

        def mention(text: str | None) -> None:
            before = self.composer.draft.text[: self.composer.draft.caret]
            self.put(text and f"{' ' * bool(before[-1:].strip())}{text.rstrip()} ")

        self._app.push_screen(FilesDialog(self._session), mention)

    def put(self, text: str | None) -> None:
        """Add what a dialog has given to the draft."""
        if text:
            self.composer.paste(text)
            self.composer.close_menu()
            self._board.draw()

    async def _edit(self) -> None:
        terminal = self._app.terminal
        try:
            with terminal.lent() if terminal else ExitStack():
                self.composer.replace(await edit_line(self.composer.draft.whole))
        except CommandError as error:
            self._transcript.feed(Notice(str(error), "error"))
        self.in_editor = False
        self._board.draw()
        self._app.questions.show()
