"""The keys of the live prompt, and what each is bound to."""

from typing import Protocol

from prompt_toolkit.filters import Condition, is_searching, vi_mode, vi_navigation_mode
from prompt_toolkit.key_binding import KeyBindings, KeyBindingsBase, merge_key_bindings
from prompt_toolkit.key_binding import KeyPressEvent as Press
from prompt_toolkit.key_binding.bindings.search import abort_search
from prompt_toolkit.keys import Keys

from generalist.core import ChoiceAsked, TableShown, TextAsked
from generalist.repl import _terminal as _terminal
from generalist.repl._live.devices import (
    ALT_ENTER,
    ALT_UP,
    ESC,
)
from generalist.repl._live.editor import DraftEditor
from generalist.repl._live.questions import QuestionPrompt
from generalist.repl._live.review import ReviewPane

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
        ("Ctrl+V", "Attach the image on the clipboard"),
        (
            "Ctrl+O",
            "Print the source and whole output of the latest turn's calls. Again, the turn before",
        ),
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


class PromptActions(Protocol):
    """What the keys act on."""

    editor: DraftEditor
    questions: QuestionPrompt
    review: ReviewPane

    def send(self, *, follow_up: bool) -> None: ...
    def complete_or_follow_up(self) -> None: ...
    def next_policy(self) -> None: ...
    def restore_latest(self) -> None: ...
    def restore_failed(self) -> None: ...
    def interrupt_or_clear(self, *, may_exit: bool) -> None: ...
    def open_editor(self) -> None: ...
    def attach_clipboard(self) -> None: ...
    def unfold(self) -> None: ...
    def leave(self) -> None: ...


def bindings(live: PromptActions) -> KeyBindingsBase:
    """Where two of these bind one key, the later wins."""
    questions = live.questions
    groups = [
        _prompt(live),
        _menu(live.editor),
        _permission(questions),
        _question(questions),
        _secret(questions),
        live.review.bindings(),
    ]
    return merge_key_bindings(groups)


def _prompt(live: PromptActions) -> KeyBindings:
    keys = KeyBindings()
    editor = live.editor
    editing = ~is_searching
    empty = Condition(lambda: not editor.buffer.text)
    keys.add("enter", filter=editing)(lambda _: live.send(follow_up=False))
    keys.add(ALT_ENTER, filter=editing)(lambda _: live.send(follow_up=True))
    keys.add("tab", filter=editing)(lambda _: live.complete_or_follow_up())
    keys.add("s-tab", filter=editing)(lambda _: live.next_policy())
    keys.add("c-j", filter=editing)(lambda _: editor.buffer.insert_text("\n"))
    keys.add(Keys.BracketedPaste, filter=editing)(lambda press: editor.paste(press.data))
    keys.add(ALT_UP, filter=editing & empty)(lambda _: live.restore_latest())
    keys.add("f5", filter=editing & empty)(lambda _: live.restore_failed())
    keys.add(ESC, filter=editing)(lambda _: live.interrupt_or_clear(may_exit=False))
    keys.add(ESC, filter=is_searching)(abort_search)
    keys.add("c-c", filter=editing)(lambda _: live.interrupt_or_clear(may_exit=True))
    keys.add("c-d", filter=editing & empty)(lambda _: live.leave())
    keys.add("c-g", filter=editing)(lambda _: live.open_editor())
    keys.add("c-x", "c-e", filter=editing)(lambda _: live.open_editor())
    keys.add("c-v", filter=editing & ~vi_navigation_mode)(lambda _: live.attach_clipboard())
    keys.add("c-o", filter=editing)(lambda _: live.unfold())
    keys.add("c-z")(lambda press: press.app.suspend_to_background())
    return keys


def _menu(editor: DraftEditor) -> KeyBindings:
    keys = KeyBindings()
    shown = Condition(lambda: bool(editor.menu))
    chosen = Condition(lambda: editor.chosen is not None)
    keys.add("down", filter=shown)(lambda _: editor.move(1))
    keys.add("up", filter=shown)(lambda _: editor.move(-1))
    keys.add("s-tab", filter=shown)(lambda _: editor.move(-1))
    keys.add("enter", filter=chosen)(lambda _: editor.accept(editor.menu[editor.chosen or 0]))
    keys.add(ESC, filter=shown)(lambda _: editor.close_menu())
    return keys


def _permission(questions: QuestionPrompt) -> KeyBindings:
    keys = KeyBindings()
    asked = Condition(lambda: bool(questions.decisions)) & ~is_searching
    pressed = Condition(lambda: bool(questions.letter))
    for code in range(ord(" "), ord("~") + 1):
        keys.add(chr(code), filter=asked, eager=True)(lambda press: questions.press(press.data))

    offered = asked & Condition(lambda: questions.offers_feedback)
    keys.add("tab", filter=offered, eager=True)(lambda _: questions.begin_feedback())

    @keys.add(Keys.Any, filter=pressed, eager=True)
    def _take_back(press: Press) -> None:
        questions.retract()
        press.key_processor.feed_multiple(press.key_sequence, first=True)

    keys.add("enter", filter=pressed, eager=True)(lambda _: questions.confirm())
    return keys


def _question(questions: QuestionPrompt) -> KeyBindings:
    keys = KeyBindings()
    ready = Condition(lambda: questions.ready is not None) & ~is_searching
    choosing = ready & Condition(lambda: isinstance(questions.ready, ChoiceAsked))
    writing = ready & Condition(
        lambda: isinstance(questions.ready, TextAsked) or questions.is_giving_feedback
    )
    for key in _STEPS:
        keys.add(key, filter=choosing)(
            lambda press: questions.move(_STEPS[press.key_sequence[0].key])
        )
    for digit in "0123456789":
        keys.add(digit, filter=choosing, eager=True)(lambda press: questions.number(press.data))
    keys.add("enter", filter=choosing | writing)(lambda _: questions.confirm())
    keys.add(ALT_ENTER, filter=writing)(lambda _: questions.confirm())
    keys.add("tab", filter=writing)(lambda _: None)
    keys.add(ESC, filter=ready, eager=True)(lambda _: questions.decline())
    keys.add("escape", filter=ready & ~writing & vi_mode, eager=True)(lambda _: questions.decline())
    keys.add("c-c", filter=choosing | writing)(lambda _: questions.decline())
    return keys


def _secret(questions: QuestionPrompt) -> KeyBindings:
    keys = KeyBindings()

    @keys.add(Keys.Any, filter=Condition(lambda: questions.is_secret), eager=True)
    def _take(press: Press) -> None:
        match press.key_sequence[0].key:
            case Keys.Enter | Keys.ControlJ:
                questions.confirm()
            case Keys.ControlC | Keys.ControlD:
                questions.decline()
            case Keys.Backspace:
                questions.set_secret(questions.secret[:-1])
            case Keys.ControlU | Keys.ControlW:
                questions.set_secret("")
            case Keys.BracketedPaste:
                questions.set_secret(questions.secret + press.data.strip())
            case key if len(key) == 1 and key.isprintable():
                questions.set_secret(questions.secret + key)

    return keys
