"""A session, a keyboard and a screen, joined."""

import asyncio
import contextvars
import gc
import math
import os
import time
from contextlib import suppress
from typing import get_args

from textual import events, work

from generalist import core
from generalist.core import Event, Session
from generalist.core._internal import Question
from generalist.render import DARK, MarkdownBlock
from generalist.render._internal import mark_pasted
from generalist.tui._actions import Actions
from generalist.tui._board import Board
from generalist.tui._keys import ACTS, KEYS
from generalist.tui._questions import Questions
from generalist.tui._settings import ThinkingDisplay, TuiSettings
from generalist.tui._terminal.app import TerminalApp
from generalist.tui._terminal.driver import TerminalDriver
from generalist.tui._themes import register_themes

_DIALOG_PATIENCE = 0.1


class Dashboard(TerminalApp[None], inherit_bindings=False):
    """Keys for the main screen are handled here, one at a time, and echoed without waiting."""

    ALLOW_SELECT = False
    TITLE = "generalist"

    def __init__(self, session: Session, settings: TuiSettings, prompt: str = "") -> None:
        # Without `ansi_color`, Textual answers NO_COLOR by painting in greys.
        super().__init__(driver_class=TerminalDriver, ansi_color="NO_COLOR" in os.environ or None)
        self.board = Board(session)
        self.actions = Actions(self, self.board, session)
        self.questions = Questions(self, session)
        self._session = session
        self._settings = settings
        self._prompt = prompt
        self._task_factory = asyncio.get_running_loop().get_task_factory()
        self._worth_a_bell = False
        register_themes(self, settings)

    @property
    def terminal(self) -> TerminalDriver | None:
        """There is none under Textual's pilot."""
        return self._driver if isinstance(self._driver, TerminalDriver) else None

    async def run_on_terminal(self) -> None:
        try:
            await super().run_on_terminal()
        finally:
            self._session.remember_input(self.board.composer.draft.whole)

    def get_default_screen(self) -> Board:
        return self.board

    def on_load(self) -> None:
        # Textual makes tasks start eagerly where Python can, and the loop is not its own.
        asyncio.get_running_loop().set_task_factory(self._task_factory)

    def on_mount(self) -> None:
        context = contextvars.copy_context()  # Textual finds the app in it
        self.board.transcript.set_thinking(self._settings.thinking_display)
        self._session.subscribe(lambda event: context.copy().run(self._on_session_event, event))
        self._session.start()
        self._session.submit(self._prompt)
        self.board.composer.history.add(self._prompt)
        self._load_history()

    def on_ready(self) -> None:
        if self.terminal:
            self._warm_up()

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key | events.Paste | events.MouseEvent):
            await super().on_event(event)
        elif isinstance(event, events.Key) and event.key == "ctrl+z" and not self.board.selecting:
            self.actions.suspend()
        elif self.screen is not self.board:
            await self._pass_to_dialog(event)
        elif not self._exit:
            await self._take(event)
            self.echo()

    def echo(self) -> None:
        shown = self.board.echo()
        if shown and self.terminal and not self._batch_count:
            self.terminal.write(shown)

    async def _pass_to_dialog(self, event: events.Event) -> None:
        """Wait for it to act, so that keys after the one that closes it reach the composer."""
        dialog = self.screen
        handled = asyncio.Event()
        await super().on_event(event)
        if isinstance(event, events.Key) and dialog.call_later(handled.set):
            with suppress(TimeoutError):
                await asyncio.wait_for(handled.wait(), _DIALOG_PATIENCE)

    async def _take(self, event: events.Key | events.Paste | events.MouseEvent) -> None:
        if self.board.selecting:
            if isinstance(event, events.Key) and event.key in ("f3", "escape"):
                self.actions.end_selecting()
        elif isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
            self.actions.scroll(-3 if isinstance(event, events.MouseScrollUp) else 3)
        elif isinstance(event, events.MouseMove) and event.button:
            self.board.say("To select text, press F3, or hold Shift as you drag.")
        elif isinstance(event, events.Paste):
            self.questions.last_key_at = time.monotonic()
            self.board.composer.paste(mark_pasted(event.text))
        elif isinstance(event, events.Key):
            await self._press(event)

    async def _press(self, key: events.Key) -> None:
        if act := ACTS.get(key.key):
            if pending := act(self.actions):
                await pending
        elif key.character and key.character >= " ":
            self.board.composer.insert(key.character)
        # Sending a prompt is the end of typing, so a question need not wait for more.
        self.questions.last_key_at = -math.inf if key.key == "enter" else time.monotonic()

    @work
    async def _load_history(self) -> None:
        self.board.composer.history.load(await self._session.input_history())

    @work
    async def _warm_up(self) -> None:
        """Head off the two long pauses of a first answer: making a lexer, and a full collection."""
        await asyncio.to_thread(MarkdownBlock("```python\npass\n```").lines, 80, DARK)
        gc.freeze()

    def _on_session_event(self, event: Event) -> None:
        if self._exit or not self.is_running:
            return
        try:
            self.board.feed(event)
            self.actions.feed(event)
            if not isinstance(event, core.TextDelta):
                self._act_on(event)
                self._ring_for(event)
        except Exception as error:
            self._handle_exception(error)

    def _act_on(self, event: Event) -> None:
        match event:
            case core.PermissionAsked() | core.ChoiceAsked() | core.TextAsked():
                self.questions.ask(event)
            case core.QuestionClosed():
                self.questions.close()
            case core.DraftRestored(text):
                self.actions.give_back(text)
            case core.CopyRequested():
                self.actions.copy(event)
            case core.ViewRequested("selection"):
                self.call_later(self.actions.begin_selecting)
            case core.ViewRequested("keys"):
                self.board.transcript.feed(KEYS)
            case core.ViewRequested("files"):
                self.actions.open_files()
            case core.ViewRequested("thinking", mode):
                self._show_thinking(mode)
            case core.ExitRequested():
                self.exit()

    def _show_thinking(self, name: str) -> None:
        for mode in get_args(ThinkingDisplay):
            if mode == name:
                self.board.transcript.set_thinking(mode)
                self.board.say(f"Reasoning display: {mode}.")

    def _ring_for(self, event: Event) -> None:
        if isinstance(event, core.TurnEnded):
            self._worth_a_bell = event.outcome not in ("interrupted", "denied")
        finished = event == core.BusyChanged(False) and self._worth_a_bell
        from_the_model = isinstance(event, Question) and self.board.progress.calls
        if finished or from_the_model or isinstance(event, core.PermissionAsked):
            self._worth_a_bell = False
            if self._settings.bell:
                self.bell()
