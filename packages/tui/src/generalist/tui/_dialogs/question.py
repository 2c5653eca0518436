"""The dialog for each of a session's questions."""

from collections.abc import Callable

from generalist.core import ChoiceAsked, PermissionAsked, TextAsked
from generalist.core._internal import Question
from generalist.tui._dialogs.choice import ConfirmDialog, PickerDialog
from generalist.tui._dialogs.frame import Dialog
from generalist.tui._dialogs.permission import PermissionDialog
from generalist.tui._dialogs.secret import SecretDialog
from generalist.tui._dialogs.text import TextDialog


def question_dialog(question: Question, last_key_at: Callable[[], float]) -> Dialog[str]:
    """A dialog whose result is for `Session.answer`. Afterwards, put its `typed` in the draft.

    `last_key_at` gives the `time.monotonic()` of the user's last key outside the dialog.
    """
    match question:
        case PermissionAsked(_, request):
            return PermissionDialog(request, last_key_at)
        case TextAsked(secret=True):
            return SecretDialog(question.title)
        case TextAsked(_, title, initial):
            return TextDialog(title, initial, is_line=question.is_line)
        case ChoiceAsked(is_confirmation=True):
            return ConfirmDialog(question)
        case _:
            return PickerDialog(question)
