"""The session's open question, and its dialog."""

import math
from typing import TYPE_CHECKING

from generalist.core import Session
from generalist.core._internal import Question

if TYPE_CHECKING:
    from generalist.tui._app import Dashboard
    from generalist.tui._dialogs.frame import Dialog


class Questions:
    def __init__(self, app: "Dashboard", session: Session) -> None:
        self.last_key_at = -math.inf
        self._app = app
        self._session = session
        self._waiting: Question | None = None
        self._dialog: Dialog[str] | None = None

    def ask(self, question: Question) -> None:
        self._waiting = question
        self.show()

    def show(self) -> None:
        """Open the dialog, unless the user could not see it. Call this again once they can."""
        if not self._waiting or self._app.board.selecting or self._app.actions.in_editor:
            return
        from generalist.tui._dialogs.question import question_dialog

        question = self._waiting
        self._waiting = None
        dialog = self._dialog = question_dialog(question, lambda: self.last_key_at)

        def answered(answer: str | None) -> None:
            self._session.answer(question.id, answer)
            self._app.actions.put(dialog.typed)

        self._app.push_screen(dialog, answered)

    def close(self) -> None:
        dialog = self._dialog
        self._dialog = None
        self._waiting = None
        if dialog:
            dialog.withdraw()
