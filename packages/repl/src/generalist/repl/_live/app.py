"""A session, a keyboard and a screen, joined."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any

from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.key_binding.vi_state import InputMode
from rich.segment import Segment

from generalist import core
from generalist.core import CommandError, Event, Notice, Session
from generalist.core._internal import one_line
from generalist.render import Line, TodoBlock, fit
from generalist.render._internal import edit_line
from generalist.repl import _look
from generalist.repl._live import rows
from generalist.repl._live.activity import TICK, Activity
from generalist.repl._live.asking import Asking
from generalist.repl._live.bindings import KEYS, bindings
from generalist.repl._live.composer import Composer
from generalist.repl._live.keys import QUIET, Keyboard
from generalist.repl._live.region import STYLE, Region
from generalist.repl._live.screen import Screen
from generalist.repl._scrollback import Scrollback
from generalist.repl._settings import ReplSettings
from generalist.repl._signals import on_sigint
from generalist.repl._transcript import Transcript

_FRAME = 1 / 30
_MENU_ROWS = 8
_DELTAS = (core.TextDelta, core.ReasoningDelta, core.ToolOutput)


class LineMode:
    """Events are gathered, and drawn once a frame. Keys are drawn at once."""

    def __init__(self, session: Session, settings: ReplSettings) -> None:
        self._session = session
        self._vi = settings.vi_keys
        self._theme = _look.theme()
        self._transcript = Transcript(Scrollback(margin=True))
        self._activity = Activity(self._theme, "Ctrl+C" if self._vi else "Esc")
        self._screen = Screen()
        self._keyboard = Keyboard(vi=self._vi)
        self.composer = Composer(session, self._draw)
        self.asking = Asking(session, self.composer, self._transcript.remark, self._draw_soon)
        self._region = Region(self.composer.buffer, self._theme)
        self._status: core.Status | None = None
        self._queue = core.QueueChanged(())
        self._todo: tuple[core.TodoItem, ...] = ()
        self._printed_question = ""
        self._frame: asyncio.TimerHandle | None = None
        self._delay = _FRAME
        self._tasks: set[asyncio.Task[None]] = set()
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
            after_render=lambda _: self._screen.end_frame(),
            input=self._keyboard,
            output=self._screen,
        )
        self._app.ttimeoutlen = QUIET
        self._app.key_processor.before_key_press += lambda _: self.composer.note_place()
        self._app.key_processor.after_key_press += lambda _: self.composer.follow_edit()

    async def run(self, prompt: str) -> None:
        with self._keyboard.raw_mode(), on_sigint(self._on_sigint):
            typed = self._keyboard.typed_ahead()
            self.composer.recall(await self._session.input_history())
            self._session.subscribe(self._on_event)
            self._session.start()
            self._session.submit(prompt)
            self._screen.erase_down()  # the echo of what was typed ahead
            running = asyncio.create_task(
                self._app.run_async(
                    lambda: self._app.key_processor.feed_multiple(typed),
                    set_exception_handler=False,
                    handle_sigint=False,
                )
            )
            running.add_done_callback(lambda _: self.leave())
            try:
                await self._left.wait()
            finally:
                await self._close(running)

    def send(self, *, follow_up: bool) -> None:
        self.composer.send(follow_up=follow_up)
        self._app.vi_state.input_mode = InputMode.INSERT

    def complete_or_follow_up(self) -> None:
        async def work() -> None:
            if not await self.composer.complete():
                self.send(follow_up=True)

        self._start(work())

    def next_policy(self) -> None:
        if not self.asking.question:
            self._session.submit("/policy next")

    def restore_latest(self) -> None:
        if items := self._session.queue.items:
            self.composer.replace(self._session.queue.restore(max(i.id for i in items)) or "")

    def restore_failed(self) -> None:
        self.composer.replace(self._session.failed_prompt)

    def back_out(self, *, may_exit: bool) -> None:
        if self._session.status.busy:
            self._session.interrupt()
        elif self.composer.buffer.text:
            self.composer.add_to_history()
            self.composer.clear()
        elif may_exit:
            self.leave()

    def open_editor(self) -> None:
        async def work() -> None:
            async with in_terminal():
                try:
                    with self._screen.lend():
                        self.composer.replace(await edit_line(self.composer.line))
                except CommandError as error:
                    self._transcript.remark(Notice(str(error), "error"))
            if isinstance(self.asking.question, core.PermissionAsked):
                self.asking.open(self.asking.question)  # it may not have been seen yet

        self._start(work())

    def leave(self) -> None:
        self._left.set()

    async def _close(self, running: asyncio.Task[None]) -> None:
        self.leave()
        self.asking.cancel_timer()
        if self.asking.is_secret:
            self.asking.close()
        self.composer.close_menu()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._session.remember_input(self.composer.line)
        self._transcript.close()
        running.cancel()
        try:
            with suppress(asyncio.CancelledError, EOFError):
                await running
        finally:
            self._screen.write_raw(f"{self._transcript.take()}\n")
            self._screen.end_frame()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._draw())

    def _on_sigint(self) -> None:
        if not self._screen.lent:  # or else it was meant for the editor
            self.back_out(may_exit=True)
            self._app.invalidate()

    def _on_event(self, event: Event) -> None:
        if self._left.is_set():
            return
        self._transcript.feed(event)
        self._activity.feed(event)
        if not isinstance(event, _DELTAS):
            self._status = None
            self._note(event)
            self._act_on(event)
        self._draw_soon()

    def _note(self, event: Event) -> None:
        match event:
            case core.QueueChanged():
                self._queue = event
            case core.TodoChanged(tasks):
                self._todo = tasks
            case core.ToolFinished():
                self._printed_question = ""

    def _act_on(self, event: Event) -> None:
        match event:
            case core.ChoiceAsked() | core.TextAsked():
                self.asking.open(replace(event, title=self._brief(event.title)))
            case core.PermissionAsked():
                self.asking.open(event)
            case core.QuestionClosed():
                self.asking.close()
            case core.DraftRestored(text):
                self._give_back(text)
            case core.CopyRequested(text, what):
                self._screen.copy(text)
                sent = f"Asked the terminal to copy {what}. If it does not, select it by mouse."
                self._transcript.remark(Notice(sent))
            case core.ViewRequested("keys"):
                self._transcript.feed(KEYS)
            case core.ExitRequested():
                self.leave()

    def _brief(self, question: str) -> str:
        """Print a long question, since the rows that are redrawn cannot scroll. Returns a title."""
        if "\n" not in question and len(question) <= 2 * _look.size().columns:
            return question
        if question != self._printed_question:  # it comes again after "Something else"
            self._transcript.feed(core.TextShown("Question", question))
        self._printed_question = question
        return "Your answer"

    def _give_back(self, text: str) -> None:
        if self.composer.buffer.text or self._screen.lent:
            self.composer.keep(text)
            kept = f"Not sent: {one_line(text, 60)}. Up brings it back."
            self._transcript.remark(Notice(kept, "warning"))
        else:
            self.composer.replace(text)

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
        self._screen.begin_frame()
        width, height = _look.size()
        if spilled := self._region.resize(width):
            self._app.renderer.erase()
            self._screen.cursor_up(spilled)
            self._screen.erase_down()
        if final := self._transcript.take():
            self._app.renderer.erase()
            self._screen.write_raw(final)
        self._region.below = self._below(width, height)
        self._region.above = self._above(width, self._region.room())
        if self._activity.busy and not self.asking.question:
            self._draw_soon(TICK)

    def _above(self, width: int, room: int) -> list[Line]:
        queue = rows.queue_rows(self._queue, width, self._theme)
        if self.asking.question:
            lines = [[], *self.asking.lines(width, room - 1, self._theme)]
            lines += queue[: max(room - len(lines), 0)]
        else:
            todo = TodoBlock(self._todo, 1).lines(width, self._theme)
            lines = [
                *self._transcript.open_lines(),
                [],
                *self._activity.lines(width),
                *todo,
                *queue,
            ]
        return lines[max(len(lines) - room, 0) :]

    def _below(self, width: int, height: int) -> list[Line]:
        composer = self.composer
        theme = self._theme
        if composer.menu:
            items = [(item.text, item.description) for item in composer.menu]
            return rows.list_rows(
                items, composer.chosen, width, min(_MENU_ROWS, height // 2), theme
            )
        if hint := self.asking.hint:
            return [fit([Segment(f"  {hint}", theme.muted)], width)]
        self._status = self._status or self._session.status
        normal = self._vi and self._app.vi_state.input_mode == InputMode.NAVIGATION
        return [rows.status_row(self._status, "NORMAL" * normal, width, theme)]
