"""Names that the other packages of this workspace use. They are no promise to library users."""

from typing import TYPE_CHECKING

from generalist.core._internal import lazy_exports

if TYPE_CHECKING:
    from generalist.render._calls.words import outcome_mark
    from generalist.render._clipboard import copy_on_desktop
    from generalist.render._clipboard_image import clipboard_mention
    from generalist.render._copying import copied_text, text_columns
    from generalist.render._diff import change_counts
    from generalist.render._draft import (
        before_comments,
        edit_line,
        line_of,
        mark_pasted,
        paste_label,
        unmarked,
    )
    from generalist.render._dropped import placed_after, text_to_paste
    from generalist.render._early_prompt import (
        EarlyDraft,
        EarlyLook,
        EarlyPrompt,
        enter_raw_mode,
        terminal_size,
    )
    from generalist.render._following import (
        Activity,
        CallEvent,
        EventFeed,
        RunningBlocks,
        describe_cost,
        describe_decisions,
        warm_up,
    )
    from generalist.render._graphics import PictureWriter
    from generalist.render._keys import (
        BURST_SECONDS,
        LOST_PASTE_SECONDS,
        Key,
        KeyDecoder,
        Mouse,
        Paste,
        TerminalEvent,
    )
    from generalist.render._lines import BOLD, POINTER
    from generalist.render._permission import FEEDBACK_LABEL
    from generalist.render._review import Review, draw_review
    from generalist.render._title import RESTORE_TITLE, SAVE_TITLE, TITLE_EVENTS, title_sequence
    from generalist.render._transcript import last_messages
    from generalist.render._type_ahead import RESTING_SECONDS, SECRET_TOO_LATE, TypeAheadGuard
else:
    __getattr__, __dir__ = lazy_exports(__name__)

__all__ = [
    "BOLD",
    "BURST_SECONDS",
    "FEEDBACK_LABEL",
    "LOST_PASTE_SECONDS",
    "POINTER",
    "RESTING_SECONDS",
    "RESTORE_TITLE",
    "SAVE_TITLE",
    "SECRET_TOO_LATE",
    "TITLE_EVENTS",
    "Activity",
    "CallEvent",
    "EarlyDraft",
    "EarlyLook",
    "EarlyPrompt",
    "EventFeed",
    "Key",
    "KeyDecoder",
    "Mouse",
    "Paste",
    "PictureWriter",
    "Review",
    "RunningBlocks",
    "TerminalEvent",
    "TypeAheadGuard",
    "before_comments",
    "change_counts",
    "clipboard_mention",
    "copied_text",
    "copy_on_desktop",
    "describe_cost",
    "describe_decisions",
    "draw_review",
    "edit_line",
    "enter_raw_mode",
    "last_messages",
    "line_of",
    "mark_pasted",
    "outcome_mark",
    "paste_label",
    "placed_after",
    "terminal_size",
    "text_columns",
    "text_to_paste",
    "title_sequence",
    "unmarked",
    "warm_up",
]
