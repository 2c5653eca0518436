"""What each key does, besides prompt-toolkit's own editing."""

from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition, is_searching, vi_mode
from prompt_toolkit.key_binding import KeyBindings, KeyBindingsBase, merge_key_bindings
from prompt_toolkit.key_binding import KeyPressEvent as Press
from prompt_toolkit.key_binding.bindings.search import abort_search
from prompt_toolkit.keys import Keys

from generalist.core import ChoiceAsked, TableShown, TextAsked
from generalist.repl._live.asking import Asking
from generalist.repl._live.composer import Composer
from generalist.repl._live.keys import ALT_ENTER, ALT_UP, ESC

if TYPE_CHECKING:
    from generalist.repl._live.app import LineMode

KEYS = TableShown(
    "Keys",
    ("Key", "What it does"),
    (
        ("Enter", "Send. During a turn, steer it"),
        ("Alt+Enter", "Send as a follow-up, which waits for the turn to end"),
        ("Tab", "Complete a /command or @path, or else send as a follow-up"),
        ("Shift+Tab", "Go to the next policy: standard, scoped, lockdown"),
        ("Ctrl+J, Shift+Enter", "Start a new line"),
        ("Alt+Up", "Take the latest queued item back into an empty prompt"),
        ("F5", "Take a prompt that failed back into an empty prompt"),
        ("Esc", "Interrupt. When idle, clear the draft"),
        ("Ctrl+C", "Interrupt. When idle, clear the draft, or else exit"),
        ("Ctrl+D", "Exit, from an empty prompt"),
        ("Up, Down, Ctrl+R", "Browse and search what you sent before"),
        ("Ctrl+G, Ctrl+X Ctrl+E", "Edit the draft in $VISUAL or $EDITOR"),
        ("Ctrl+L", "Clear the screen"),
        ("Ctrl+Z", "Suspend"),
    ),
)

_STEPS: dict[str, int] = {
    Keys.Up: -1,
    Keys.Down: 1,
    Keys.BackTab: -1,
    Keys.Tab: 1,
    Keys.PageUp: -8,
    Keys.PageDown: 8,
}


def bindings(mode: "LineMode") -> KeyBindingsBase:
    """Where two of these bind one key, the later wins."""
    asking = mode.asking
    groups = [
        _prompt(mode),
        _menu(mode.composer),
        _permission(asking),
        _question(asking),
        _secret(asking),
    ]
    return merge_key_bindings(groups)


def _prompt(mode: "LineMode") -> KeyBindings:
    keys = KeyBindings()
    composer = mode.composer
    editing = ~is_searching
    empty = Condition(lambda: not composer.buffer.text)
    keys.add("enter", filter=editing)(lambda _: mode.send(follow_up=False))
    keys.add(ALT_ENTER, filter=editing)(lambda _: mode.send(follow_up=True))
    keys.add("tab", filter=editing)(lambda _: mode.complete_or_follow_up())
    keys.add("s-tab", filter=editing)(lambda _: mode.next_policy())
    keys.add("c-j", filter=editing)(lambda _: composer.buffer.insert_text("\n"))
    keys.add(Keys.BracketedPaste, filter=editing)(lambda press: composer.paste(press.data))
    keys.add(ALT_UP, filter=editing & empty)(lambda _: mode.restore_latest())
    keys.add("f5", filter=editing & empty)(lambda _: mode.restore_failed())
    keys.add(ESC, filter=editing)(lambda _: mode.back_out(may_exit=False))
    keys.add(ESC, filter=is_searching)(abort_search)
    keys.add("c-c", filter=editing)(lambda _: mode.back_out(may_exit=True))
    keys.add("c-d", filter=editing & empty)(lambda _: mode.leave())
    keys.add("c-g", filter=editing)(lambda _: mode.open_editor())
    keys.add("c-x", "c-e", filter=editing)(lambda _: mode.open_editor())
    keys.add("c-z")(lambda press: press.app.suspend_to_background())
    return keys


def _menu(composer: Composer) -> KeyBindings:
    keys = KeyBindings()
    shown = Condition(lambda: bool(composer.menu))
    chosen = Condition(lambda: composer.chosen is not None)
    keys.add("down", filter=shown)(lambda _: composer.move(1))
    keys.add("up", filter=shown)(lambda _: composer.move(-1))
    keys.add("s-tab", filter=shown)(lambda _: composer.move(-1))
    keys.add("enter", filter=chosen)(lambda _: composer.accept(composer.menu[composer.chosen or 0]))
    keys.add(ESC, filter=shown)(lambda _: composer.close_menu())
    return keys


def _permission(asking: Asking) -> KeyBindings:
    keys = KeyBindings()
    asked = Condition(lambda: bool(asking.decisions)) & ~is_searching
    pressed = Condition(lambda: bool(asking.letter))
    for code in range(ord(" "), ord("~") + 1):
        keys.add(chr(code), filter=asked, eager=True)(lambda press: asking.press(press.data))

    @keys.add(Keys.Any, filter=pressed, eager=True)
    def _take_back(press: Press) -> None:
        asking.retract()
        press.key_processor.feed_multiple(press.key_sequence, first=True)

    keys.add("enter", filter=pressed, eager=True)(lambda _: asking.confirm())
    return keys


def _question(asking: Asking) -> KeyBindings:
    keys = KeyBindings()
    ready = Condition(lambda: asking.ready is not None) & ~is_searching
    choosing = ready & Condition(lambda: isinstance(asking.ready, ChoiceAsked))
    writing = ready & Condition(lambda: isinstance(asking.ready, TextAsked))
    for key in _STEPS:
        keys.add(key, filter=choosing)(lambda press: asking.move(_STEPS[press.key_sequence[0].key]))
    for digit in "0123456789":
        keys.add(digit, filter=choosing, eager=True)(lambda press: asking.number(press.data))
    keys.add("enter", filter=choosing | writing)(lambda _: asking.confirm())
    keys.add(ALT_ENTER, filter=writing)(lambda _: asking.confirm())
    keys.add("tab", filter=writing)(lambda _: None)
    keys.add(ESC, filter=ready, eager=True)(lambda _: asking.decline())
    keys.add("escape", filter=ready & ~writing & vi_mode, eager=True)(lambda _: asking.decline())
    keys.add("c-c", filter=choosing | writing)(lambda _: asking.decline())
    return keys


def _secret(asking: Asking) -> KeyBindings:
    keys = KeyBindings()

    @keys.add(Keys.Any, filter=Condition(lambda: asking.is_secret), eager=True)
    def _take(press: Press) -> None:
        match press.key_sequence[0].key:
            case Keys.Enter | Keys.ControlJ:
                asking.confirm()
            case Keys.ControlC | Keys.ControlD:
                asking.decline()
            case Keys.Backspace:
                asking.hold(asking.secret[:-1])
            case Keys.ControlU | Keys.ControlW:
                asking.hold("")
            case Keys.BracketedPaste:
                asking.hold(asking.secret + press.data.strip())
            case key if len(key) == 1 and key.isprintable():
                asking.hold(asking.secret + key)

    return keys
