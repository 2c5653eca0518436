"""Line mode on a terminal that can be redrawn: the prompt, its frames and its keys."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any

from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.filters import Condition, is_searching, vi_mode, vi_navigation_mode
from prompt_toolkit.key_binding import KeyBindings, KeyBindingsBase, merge_key_bindings
from prompt_toolkit.key_binding import KeyPressEvent as Press
from prompt_toolkit.key_binding.bindings.search import abort_search
from prompt_toolkit.key_binding.vi_state import InputMode
from prompt_toolkit.keys import Keys
from rich.segment import Segment

from generalist import core
from generalist.core import ChoiceAsked, CommandError, Event, Notice, TableShown, TextAsked
from generalist.core._internal import KeepDraft, Question, SessionsShown, one_line
from generalist.render import Line, TodoBlock, fit
from generalist.render._internal import (
    BURST_SECONDS,
    SECRET_TOO_LATE,
    EarlyPrompt,
    EventFeed,
    PictureWriter,
    before_comments,
    clipboard_mention,
    copy_on_desktop,
    edit_line,
    placed_after,
    terminal_size,
    title_sequence,
    warm_up,
)
from generalist.repl import _terminal as _terminal
from generalist.repl._early_look import LineLook
from generalist.repl._live import rows
from generalist.repl._live.devices import (
    ALT_ENTER,
    ALT_UP,
    ESC,
    TerminalInput,
    TerminalOutput,
)
from generalist.repl._live.editor import DraftEditor
from generalist.repl._live.questions import QuestionPrompt
from generalist.repl._live.region import STYLE, LiveRegion
from generalist.repl._live.review import ReviewPane
from generalist.repl._live.rows import TICK, ActivityRows
from generalist.repl._settings import ReplSettings
from generalist.repl._terminal import on_sigint
from generalist.repl._transcript import Scrollback, ScrollbackTranscript

_FRAME = 1 / 30
_MENU_ROWS = 8
_DELTAS = (core.TextDelta, core.ReasoningDelta, core.ToolOutput)


class LivePrompt:
    """Joins a session's connection to a prompt-toolkit application.

    What is final goes to the terminal's scrollback. Below it, a small region is redrawn from the
    session's state. Events are gathered and drawn once a frame, and keys are drawn at once.
    """

    def __init__(self, feed: EventFeed, settings: ReplSettings) -> None:
        self._feed = feed
        self._connection = feed.connection
        self._state = feed.connection.state
        self._vi = settings.vi_keys
        self._theme = _terminal.theme()
        self._transcript = ScrollbackTranscript(self._state, Scrollback(margin=True), "Ctrl+O")
        self._activity = ActivityRows(self._state, self._theme, "Ctrl+C" if self._vi else "Esc")
        self._output = TerminalOutput()
        self._pictures = PictureWriter(self._draw)
        self._input = TerminalInput(vi=self._vi, on_report=self._pictures.take_report)
        self.editor = DraftEditor(self._connection, self._draw)
        self.questions = QuestionPrompt(
            self._connection, self.editor, self._transcript.notify, self._draw_soon
        )
        self.review = ReviewPane(self._connection, self._draw_soon, self._after_review)
        self._region = LiveRegion(self.editor.buffer, self._theme)
        self._unwritten = ""
        self._printed_question = ""
        self._keeps_draft = False
        self._erasing = _terminal.ERASE_DOWN
        """What the first frame removes: the early prompt, or the echo of what was typed ahead."""
        self._frame: asyncio.TimerHandle | None = None
        self._delay = _FRAME
        self._tasks: set[asyncio.Task[None]] = set()
        self._reading_clipboard: asyncio.Task[None] | None = None
        self._left = asyncio.Event()
        self._app: Application[None] = Application(
            self._region.layout,
            style=STYLE,
            include_default_pygments_style=False,
            key_bindings=bindings(self),
            editing_mode=EditingMode.VI if self._vi else EditingMode.EMACS,
            erase_when_done=True,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None,
            before_render=lambda _: self._before_frame(),
            after_render=lambda _: self._output.end_frame(),
            input=self._input,
            output=self._output,
        )
        self._app.ttimeoutlen = BURST_SECONDS
        keys = self._app.key_processor
        keys.before_key_press += lambda _: self.questions.before_key()
        keys.before_key_press += lambda _: self.editor.before_key()
        keys.after_key_press += lambda _: self.editor.after_key()

    async def run(self, prompt: str, early: EarlyPrompt | None = None) -> None:
        with self._input.raw_mode(), on_sigint(self._on_sigint):
            self.editor.recall(await self._connection.ask(core.ListInputs()))
            typed = self._input.take_over(early)
            if typed:  # A question that is already open must not take these keys.
                self.questions.note_typing()
            if early and isinstance(early.look, LineLook):
                self._erasing = early.look.erase()
            self._pictures.start()
            self._feed.begin(self._on_event)
            self._connection.send(core.Submit(prompt))
            running = asyncio.create_task(
                self._app.run_async(
                    lambda: self._app.key_processor.feed_multiple(typed),
                    set_exception_handler=False,
                    handle_sigint=False,
                )
            )
            running.add_done_callback(lambda _: self.leave())
            self._start(warm_up())
            try:
                await self._left.wait()
            finally:
                await self._close(running)

    def send(self, *, follow_up: bool) -> None:
        reading = self._reading_clipboard
        if reading and not reading.done():  # A quick Enter after Ctrl+V sends the image too.
            self._start(self._send_after(reading, follow_up=follow_up))
            return
        self.editor.send(follow_up=follow_up)
        self.questions.note_draft_sent()
        self._app.vi_state.input_mode = InputMode.INSERT

    async def _send_after(self, reading: asyncio.Task[None], *, follow_up: bool) -> None:
        await reading
        self.send(follow_up=follow_up)

    def complete_or_follow_up(self) -> None:
        async def work() -> None:
            if not await self.editor.complete():
                self.send(follow_up=True)

        self._start(work())

    def next_policy(self) -> None:
        question = self.questions.question
        if question is None or isinstance(question, core.PermissionAsked):
            self._connection.send(core.Submit("/policy next"))

    def restore_latest(self) -> None:
        if self._state.queue:
            self._connection.send(core.RestoreQueued(max(item.id for item in self._state.queue)))

    def restore_failed(self) -> None:
        self.editor.replace(self._state.status.failed_prompt)

    def interrupt_or_clear(self, *, may_exit: bool) -> None:
        if interruption := self._state.interruption:
            self._connection.send(interruption)
        elif self.editor.buffer.text:
            self.editor.add_to_history()
            self.editor.clear()
        elif may_exit:
            self.leave()

    def open_editor(self) -> None:
        async def work() -> None:
            async with in_terminal():
                try:
                    with self._output.lend():
                        self.editor.replace(await edit_line(self.editor.line))
                except CommandError as error:
                    self._transcript.notify(Notice(str(error), "error"))
            if isinstance(self.questions.question, core.PermissionAsked):
                self.questions.open(self.questions.question)  # it may not have been seen yet

        self._start(work())

    def attach_clipboard(self) -> None:
        async def work() -> None:
            try:
                mentions = await clipboard_mention(self._state.status.cwd)
            except CommandError as error:
                self._transcript.notify(Notice(str(error), "warning"))
            else:
                buffer = self.editor.buffer
                buffer.insert_text(placed_after(buffer.document.text_before_cursor, mentions))

        self._reading_clipboard = self._start(work())

    def unfold(self) -> None:
        self._transcript.unfold()

    def leave(self) -> None:
        self._left.set()

    async def _close(self, running: asyncio.Task[None]) -> None:
        self.leave()
        self.review.close()
        self.questions.cancel_timer()
        if self.questions.is_secret:
            self.questions.close()
        self.editor.close_menu()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._connection.send(core.RememberInput(self.editor.line))
        if self._keeps_draft:
            self._connection.send(KeepDraft(self.editor.line))
        self._transcript.close()
        self._pictures.stop()
        running.cancel()
        try:
            with suppress(asyncio.CancelledError, EOFError):
                await running
        finally:
            self._output.write_raw(f"{self._take_final()}\n")
            self._output.end_frame()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._draw())
        return task

    def _on_sigint(self) -> None:
        if not self._output.lent:  # or else it was meant for the editor
            self.interrupt_or_clear(may_exit=True)
            self._app.invalidate()

    def _on_event(self, event: Event) -> None:
        if self._left.is_set():
            return
        self.review.feed(event)
        # The review would push a question's text out of view, so that is printed afterwards.
        must_wait = self._is_covered and isinstance(event, core.PermissionAsked)
        if not (must_wait or isinstance(event, core.ChangesShown | SessionsShown)):
            self._transcript.feed(event)
        self._activity.feed(event)
        if not isinstance(event, _DELTAS):
            self._act_on(event)
        self._draw_soon()

    @property
    def _is_covered(self) -> bool:
        """Whether a screen of this terminal's own has the place of the session's questions."""
        return self.review.is_open or self.questions.is_own

    def _act_on(self, event: Event) -> None:
        match event:
            case core.ChoiceAsked() | core.TextAsked() | core.PermissionAsked():
                self._open_question(event)
            case SessionsShown():
                self._offer_sessions(event)
            case core.QuestionClosed() if not self.questions.is_own:
                self._close_question()
            case core.ToolFinished():
                self._printed_question = ""
            case core.DraftRestored(text):
                self._give_back(text)
            case core.CopyRequested(text, what):
                self._output.copy(text)
                self._start(self._copy_on_desktop(text, what))
            case core.ViewRequested("keys"):
                self._transcript.feed(KEYS)
            case core.ExitRequested():
                self._keeps_draft = event.keep_running
                self.leave()

    def _open_question(self, question: Question) -> None:
        if self._is_covered:
            return
        if not isinstance(question, core.PermissionAsked):
            question = replace(question, title=self._title_for(question.title))
        self.questions.open(question)

    def _close_question(self) -> None:
        """Another terminal may have answered while the user was still typing."""
        if self.questions.secret:
            rest = TextAsked(0, SECRET_TOO_LATE, secret=True)
            self.questions.offer(rest, self._drop_secret)
            return
        unsent = self.questions.unsent_text
        self.questions.close()
        if unsent.strip():
            self._give_back(unsent)

    def _drop_secret(self, _: str | None) -> None:
        self._transcript.notify(Notice("What you typed was dropped."))
        self._uncover_question()

    async def _copy_on_desktop(self, text: str, what: str) -> None:
        said = f"Asked the terminal to copy {what}. If it does not, select it by mouse."
        if await copy_on_desktop(text):
            said = f"Copied {what}."
        self._transcript.notify(Notice(said))

    def _after_review(self, comments: str) -> None:
        buffer = self.editor.buffer
        gap = before_comments(self.editor.line)
        if comments and gap is None:
            self._give_back(comments)
        elif comments:
            buffer.cursor_position = len(buffer.text)
            self.editor.paste(f"{gap}{comments}")
        self._uncover_question()

    def _offer_sessions(self, sessions: SessionsShown) -> None:
        def chosen(id: str | None) -> None:
            if id and id != sessions.current:
                self._connection.send(core.Submit(f"/sessions {id}"))
            self._uncover_question()

        self.questions.offer(core.ChoiceAsked(0, sessions.title, sessions.options), chosen)

    def _uncover_question(self) -> None:
        question = self._state.question
        if question and not self.questions.question:
            if isinstance(question, core.PermissionAsked):
                self._transcript.feed(question)
            self._act_on(question)

    def _title_for(self, question: str) -> str:
        """Print a long question, since the rows that are redrawn cannot scroll. Returns a title."""
        if "\n" not in question and len(question) <= 2 * terminal_size().columns:
            return question
        if question != self._printed_question:  # it comes again after "Something else"
            self._transcript.feed(core.TextShown("Question", question))
        self._printed_question = question
        return "Your answer"

    def _give_back(self, text: str) -> None:
        if self.editor.buffer.text or self._output.lent:
            self.editor.keep(text)
            kept = f"Not sent: {one_line(text, 60)}. Up brings it back."
            self._transcript.notify(Notice(kept, "warning"))
        else:
            self.editor.replace(text)

    def _draw_soon(self, delay: float = _FRAME) -> None:
        if self._frame and self._delay <= delay:
            return
        if self._frame:
            self._frame.cancel()
        self._frame = asyncio.get_running_loop().call_later(delay, self._draw)
        self._delay = delay

    def _draw(self) -> None:
        self._app.invalidate()

    def _before_frame(self) -> None:
        if self._frame:
            self._frame.cancel()
        self._frame = None
        self._output.begin_frame()
        self._output.write_raw(self._erasing)
        self._erasing = ""
        self._output.title = title_sequence(self._state)
        width, height = terminal_size()
        wrapped_rows = self._region.resize(width)
        if wrapped_rows:
            self._app.renderer.erase()
            self._output.cursor_up(wrapped_rows)
            self._output.erase_down()
        if final := self._take_final():
            self._app.renderer.erase()
            self._output.write_raw(final)
        self._region.below = self._below(width, height)
        self._region.above = self._above(width, self._region.room())
        if self._state.busy and not self.questions.question:
            self._draw_soon(TICK)

    def _take_final(self) -> str:
        """The scrollback cannot be redrawn, so it waits until its pictures can be painted."""
        if not self._output.lent:
            self._output.write_raw(self._pictures.questions())
        self._unwritten += self._transcript.take()
        if not self._pictures.is_ready_for(self._unwritten):
            return ""
        final = self._unwritten
        self._unwritten = ""
        self._pictures.forget_sent()
        return self._pictures.paint(final)

    def _above(self, width: int, room: int) -> list[Line]:
        if self.review.is_open:
            return self.review.lines(width, room, self._theme)
        queue = rows.queue_rows(self._state, width, self._theme)
        if self.questions.question:
            lines = [[], *self.questions.lines(width, room - 1, self._theme)]
            lines += queue[: max(room - len(lines), 0)]
        else:
            todo = TodoBlock(self._state.todo, 1).lines(width, self._theme)
            lines = [
                *self._transcript.open_lines(),
                [],
                *self._activity.lines(width),
                *todo,
                *queue,
            ]
        return lines[max(len(lines) - room, 0) :]

    def _below(self, width: int, height: int) -> list[Line]:
        editor = self.editor
        theme = self._theme
        if editor.menu:
            items = [(item.text, item.description) for item in editor.menu]
            return rows.list_rows(items, editor.chosen, width, min(_MENU_ROWS, height // 2), theme)
        if hint := self.questions.hint:
            return [fit([Segment(f"  {hint}", theme.muted)], width)]
        is_normal = self._vi and self._app.vi_state.input_mode == InputMode.NAVIGATION
        return [rows.status_row(self._state.status, "NORMAL" if is_normal else "", width, theme)]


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


def bindings(live: LivePrompt) -> KeyBindingsBase:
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


def _prompt(live: LivePrompt) -> KeyBindings:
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
