"""Line mode on a terminal that can be redrawn: the prompt and its frames."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.key_binding.vi_state import InputMode
from rich.segment import Segment

from generalist import core
from generalist.core import CommandError, Event, Notice
from generalist.core._internal import KeepDraft, SessionsShown, one_line
from generalist.render import Line, TodoBlock, fit
from generalist.render._internal import (
    BURST_SECONDS,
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
    TerminalInput,
    TerminalOutput,
)
from generalist.repl._live.editor import DraftEditor
from generalist.repl._live.keys import KEYS, bindings
from generalist.repl._live.question_flow import QuestionFlow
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
        self._flow = QuestionFlow(
            self._connection, self.questions, self.review, self._transcript, self._give_back
        )
        self._region = LiveRegion(self.editor.buffer, self._theme)
        self._unwritten = ""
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
        must_wait = self._flow.is_covered and isinstance(event, core.PermissionAsked)
        if not (must_wait or isinstance(event, core.ChangesShown | SessionsShown)):
            self._transcript.feed(event)
        self._activity.feed(event)
        if not isinstance(event, _DELTAS):
            self._act_on(event)
        self._draw_soon()

    def _act_on(self, event: Event) -> None:
        match event:
            case core.ChoiceAsked() | core.TextAsked() | core.PermissionAsked():
                self._flow.open(event)
            case SessionsShown():
                self._flow.offer_sessions(event)
            case core.QuestionClosed() if not self.questions.is_own:
                self._flow.close()
            case core.ToolFinished():
                self._flow.forget_printed()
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
        self._flow.uncover()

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
