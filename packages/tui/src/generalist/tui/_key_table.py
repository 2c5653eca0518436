"""The one table that binds the keys of the main screen, and fills F1 and /hotkeys."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from generalist.core import TableShown
from generalist.tui._actions import Actions
from generalist.tui._composer.draft import Draft

KeyAction = Callable[[Actions], Awaitable[None] | None]


class KeyGroup(NamedTuple):
    """One row of the help, and the keys that it stands for.

    `actions` is keyed by Textual's names for keys. Names with one effect share a string.
    """

    label: str
    meaning: str
    actions: dict[str, KeyAction]


_KEY_GROUPS = (
    KeyGroup("Enter", "Send. During a turn, steer it", {"enter": lambda do: do.composer.enter()}),
    KeyGroup(
        "Tab",
        "Complete a /command or @path, or else send as a follow-up",
        {"tab": lambda do: do.composer.tab()},
    ),
    KeyGroup(
        "Alt+Enter",
        "Send as a follow-up, which waits for the turn to end. On a Mac, Alt needs Option as Meta",
        {"alt+enter": lambda do: do.composer.send(follow_up=True)},
    ),
    KeyGroup(
        "Shift+Enter, Ctrl+J",
        "Start a new line. Terminal.app has only Ctrl+J",
        {"shift+enter ctrl+enter ctrl+j": lambda do: do.composer.insert("\n")},
    ),
    KeyGroup(
        "Shift+Tab",
        "Go to the next policy: standard, scoped, lockdown",
        {"shift+tab": Actions.next_policy},
    ),
    KeyGroup("Esc", "Close the menu, or interrupt, or clear the draft", {"escape": Actions.escape}),
    KeyGroup("Ctrl+C", "Interrupt. When idle, exit", {"ctrl+c": Actions.interrupt_or_exit}),
    KeyGroup(
        "Ctrl+D", "Delete forwards. When idle and empty, exit", {"ctrl+d": Actions.delete_or_exit}
    ),
    KeyGroup(
        "Up, Down",
        "Move in the menu or the draft, or step through earlier prompts",
        {"up": lambda do: do.composer.step(-1), "down": lambda do: do.composer.step(1)},
    ),
    KeyGroup(
        "Left, Right",
        "Move by a character, or with Ctrl or Alt by a word",
        {
            "left ctrl+b": lambda do: do.composer.move(Draft.left),
            "right": lambda do: do.composer.move(Draft.right),
            "ctrl+left alt+left alt+b": lambda do: do.composer.move(Draft.word_left),
            "ctrl+right alt+right alt+f": lambda do: do.composer.move(Draft.word_right),
        },
    ),
    KeyGroup(
        "Ctrl+A, Ctrl+E",
        "Go to the start or end of the line, as Home and End do",
        {
            "home ctrl+a": lambda do: do.composer.move(Draft.line_start),
            "end ctrl+e": lambda do: do.composer.move(Draft.line_end),
        },
    ),
    KeyGroup(
        "Backspace, Delete",
        "Delete a character or a collapsed paste",
        {
            "backspace shift+backspace ctrl+h": lambda do: do.composer.delete(Draft.left),
            "delete": lambda do: do.composer.delete(Draft.right),
        },
    ),
    KeyGroup(
        "Ctrl+W, Alt+D",
        "Cut the word before or after the caret",
        {
            "ctrl+w alt+backspace ctrl+backspace": lambda do: do.composer.cut(Draft.word_left),
            "alt+d ctrl+delete": lambda do: do.composer.cut(Draft.word_right),
        },
    ),
    KeyGroup(
        "Ctrl+U, Ctrl+K",
        "Cut to the start or end of the line",
        {
            "ctrl+u": lambda do: do.composer.cut(Draft.line_start),
            "ctrl+k": lambda do: do.composer.cut(Draft.line_end),
        },
    ),
    KeyGroup("Ctrl+Y", "Put back what was cut", {"ctrl+y": lambda do: do.composer.paste_cut()}),
    KeyGroup(
        "Ctrl+X",
        "Expand collapsed pastes, to edit them",
        {"ctrl+x": lambda do: do.composer.draft.expand()},
    ),
    KeyGroup("Ctrl+G", "Edit the draft in $VISUAL or $EDITOR", {"ctrl+g": Actions.open_editor}),
    KeyGroup(
        "Ctrl+R",
        "Search earlier prompts and commands",
        {"ctrl+r": lambda do: do.dialogs.open_history()},
    ),
    KeyGroup(
        "Ctrl+P",
        "Search the project's files, to attach one",
        {"ctrl+p": lambda do: do.dialogs.open_files()},
    ),
    KeyGroup("Ctrl+V", "Attach the image on the clipboard", {"ctrl+v": Actions.attach_clipboard}),
    KeyGroup("Ctrl+F", "Search the conversation", {"ctrl+f": lambda do: do.dialogs.open_find()}),
    KeyGroup(
        "Ctrl+O", "Unfold or fold tool calls", {"ctrl+o": lambda do: do.browsing.toggle_folded()}
    ),
    KeyGroup(
        "Ctrl+T",
        "Hide or show activity, the to-do list and the queue",
        {"ctrl+t": Actions.toggle_strip},
    ),
    KeyGroup(
        "PgUp, PgDn",
        "Scroll by a page",
        {
            "pageup": lambda do: do.browsing.scroll(pages=-1),
            "pagedown": lambda do: do.browsing.scroll(pages=1),
        },
    ),
    KeyGroup(
        "Ctrl+Up, Ctrl+Down",
        "Scroll by 3 rows, as the wheel does",
        {
            "ctrl+up": lambda do: do.browsing.scroll(-3),
            "ctrl+down": lambda do: do.browsing.scroll(3),
        },
    ),
    KeyGroup(
        "Alt+Up, Alt+Down",
        "Scroll by 20 rows. With no draft, Alt+Up takes back the latest queued item",
        {"alt+up": Actions.restore_queued_or_scroll, "alt+down": lambda do: do.browsing.scroll(20)},
    ),
    KeyGroup(
        "Shift+Home, Shift+End",
        "Jump to the top, or to the latest text and follow it",
        {
            "shift+home": lambda do: do.browsing.jump_to_top(),
            "shift+end": lambda do: do.browsing.jump_to_latest(),
        },
    ),
    KeyGroup(
        "Alt+G",
        "Set a bookmark, or go back to it",
        {"alt+g": lambda do: do.browsing.toggle_bookmark()},
    ),
    KeyGroup(
        "F1",
        "Show the keys and commands, as /hotkeys and /help do",
        {"f1": lambda do: do.dialogs.open_help(KEYS)},
    ),
    KeyGroup("F2", "Manage the queue, as /queue does", {"f2": lambda do: do.dialogs.open_queue()}),
    KeyGroup(
        "F3",
        "Pause the screen, for the terminal's own selection, as /copy select does",
        {"f3": lambda do: do.browsing.begin_selecting()},
    ),
    KeyGroup(
        "F4",
        "Inspect the model's reasoning. /reasoning shows the last",
        {"f4": lambda do: do.dialogs.open_reasoning()},
    ),
    KeyGroup(
        "F5, Alt+R", "Bring back the prompt that failed", {"f5 alt+r": Actions.restore_failed}
    ),
    KeyGroup(
        "F6, Alt+S",
        "Switch to another live session, as /sessions does",
        {"f6 alt+s": lambda do: do.dialogs.open_sessions()},
    ),
    KeyGroup("Ctrl+L", "Draw the screen again", {"ctrl+l": Actions.redraw}),
    KeyGroup("Ctrl+Z", "Suspend", {"ctrl+z": Actions.suspend}),
)

KEYS: TableShown = TableShown(
    "Keys", ("Key", "What it does"), tuple((group.label, group.meaning) for group in _KEY_GROUPS)
)
KEY_ACTIONS = {
    key: action
    for group in _KEY_GROUPS
    for keys, action in group.actions.items()
    for key in keys.split()
}
