"""The dialog of the session's open question, and when it may be shown."""

import math
import time
from typing import TYPE_CHECKING, Any

from generalist import core
from generalist.core import Connection, Event, Notice
from generalist.tui._main_screen import MainScreen
from generalist.tui._terminal import TerminalApp

if TYPE_CHECKING:
    from generalist.tui._dialogs.frame import Dialog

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


class QuestionDock:
    """Docks the session's question below the conversation, once the user can see it there."""

    def __init__(
        self, app: TerminalApp[Any], main_screen: MainScreen, connection: Connection
    ) -> None:
        self.last_key_at = -math.inf
        """When the user last typed on the main screen, for the type-ahead guard."""
        self._app = app
        self._main_screen = main_screen
        self._connection = connection
        self._state = connection.state
        self._holders: set[str] = set()
        self._dialogs: dict[int, Dialog[str]] = {}
        """By the id of the question, until the session has closed it."""

    def feed(self, event: Event) -> None:
        if isinstance(event, core.StatusChanged | Notice):
            self._show_policy(event)

    def hold(self, holder: str) -> None:
        """Show no new question until this `holder`, which has the screen or the keys, lets go."""
        self._holders.add(holder)

    def let_go(self, holder: str) -> None:
        self._holders.discard(holder)
        self.show()

    @property
    def dialog(self) -> "Dialog[str] | None":
        question = self._state.question
        return self._dialogs.get(question.id) if question else None

    @property
    def permission_dialog(self) -> "Dialog[str] | None":
        is_permission = isinstance(self._state.question, core.PermissionAsked)
        return self.dialog if is_permission else None

    def is_for_conversation(self, key: str, dock: "Dialog[str]") -> bool:
        """Whether a key acts on the conversation while a question is docked below it.

        PgUp and PgDn take the two as one long page, with the question at its end.
        """
        if key == "pageup":
            return not dock.can_page(-1)
        if key == "pagedown":
            return not (self._main_screen.transcript.following and dock.can_page(1))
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

    def show(self) -> None:
        """Open the question's dialog, unless the user could not see it."""
        question = self._state.question
        if question is None or question.id in self._dialogs or self._holders:
            return
        from generalist.tui._dialogs.questions import question_dialog

        self._main_screen.composer.close_menu()
        dialog = question_dialog(question, lambda: self.last_key_at, self._main_screen.make_room)

        def answered(answer: str | None) -> None:
            self._connection.send(core.Answer(question.id, answer, dialog.feedback))
            if self.dialog in (None, dialog):  # Otherwise the next one has the room.
                self._main_screen.make_room(0)
            self._main_screen.put(dialog.typed)
            if dialog.is_too_late:
                self.last_key_at = time.monotonic()
                self.let_go("late secret")

        self._dialogs[question.id] = dialog
        self._show_policy()
        self._app.push_screen(dialog, answered)

    def close(self, question_id: int) -> None:
        dialog = self._dialogs.pop(question_id, None)
        if dialog:
            dialog.withdraw()
            if dialog.is_too_late:
                self.hold("late secret")
