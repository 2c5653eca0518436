"""The dashboard's Textual app, which routes keys and a session's events to its parts."""

import asyncio
import contextvars
import math
import os
import time
from contextlib import suppress
from typing import get_args

from textual import events, work

from generalist import core
from generalist.core import Event
from generalist.core._internal import KeepDraft, Question, SessionsShown
from generalist.render._internal import TITLE_EVENTS, EventFeed, title_sequence, warm_up
from generalist.tui._actions import Actions
from generalist.tui._key_table import KEY_ACTIONS, KEYS
from generalist.tui._main_screen import MainScreen
from generalist.tui._settings import ThinkingDisplay, TuiSettings
from generalist.tui._terminal import TerminalApp, TerminalDriver
from generalist.tui._themes import register_themes

_DIALOG_TIMEOUT = 0.1


class Dashboard(TerminalApp[None], inherit_bindings=False):
    """The full-screen front end. It draws a session's state and events, and sends it intents.

    `MainScreen` does the drawing, and `Actions` holds what the keys do. Keys for the main screen
    are handled here, one at a time, and echoed without waiting for Textual's next frame.
    """

    ALLOW_SELECT = False
    TITLE = "generalist"

    def __init__(self, feed: EventFeed, settings: TuiSettings, prompt: str = "") -> None:
        # Without `ansi_color`, Textual answers NO_COLOR by painting in greys.
        super().__init__(driver_class=TerminalDriver, ansi_color="NO_COLOR" in os.environ or None)
        self._feed = feed
        self._connection = feed.connection
        self.main_screen = MainScreen(feed.connection)
        self.main_screen.shows_strip = settings.activity
        self.actions = Actions(self, self.main_screen, feed.connection)
        self._questions = self.actions.questions
        if settings.vi_keys:
            self.main_screen.composer.use_vi_keys()
        self._settings = settings
        self._prompt = prompt
        self._task_factory = asyncio.get_running_loop().get_task_factory()
        self._worth_a_bell = False
        self._keeps_draft = False
        self._has_history = False
        register_themes(self, settings)

    async def run_on_terminal(self) -> None:
        if self.early_prompt and not self.early_prompt.draft.is_known:  # Up may be among its keys.
            await self._load_history()
        try:
            await super().run_on_terminal()
        finally:
            draft = self.main_screen.composer.draft.whole
            self._connection.send(core.RememberInput(draft))
            if self._keeps_draft:
                self._connection.send(KeepDraft(draft))

    def get_default_screen(self) -> MainScreen:
        return self.main_screen

    def on_load(self) -> None:
        # Textual makes tasks start eagerly where Python can, and the loop is not its own.
        asyncio.get_running_loop().set_task_factory(self._task_factory)

    async def on_mount(self) -> None:
        context = contextvars.copy_context()  # Textual finds the app in it
        self.main_screen.transcript.set_thinking(self._settings.thinking_display)
        # A question must not take the keys that were typed before it could be seen.
        self._questions.hold("start")
        self._feed.begin(lambda event: context.copy().run(self._on_session_event, event))
        self._connection.send(core.Submit(self._prompt))
        self.main_screen.composer.history.add(self._prompt)
        self._show_title()
        if not self._has_history:
            self._load_history_soon()
        # This comes before the first frame, so that the draft never leaves the screen.
        for event in self.early_input:
            await self.on_event(event.set_sender(self))
        self._questions.let_go("start")

    def on_ready(self) -> None:
        if self.terminal:
            self._warm_up()

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key | events.Paste | events.MouseEvent):
            await super().on_event(event)
            return
        key = event.key if isinstance(event, events.Key) else ""
        if key == "ctrl+z" and not self.main_screen.selecting:
            self.actions.suspend()
        elif key == "shift+tab" and self.screen is self._questions.permission_dialog:
            self.actions.next_policy()
        elif self._is_above_question(event):
            await self._take_above_question(event)
        elif self.screen is not self.main_screen:
            await self._pass_to_dialog(event)
        elif not self.is_exiting:
            await self._take(event)
            if not self.main_screen.selecting:
                self.write_now(self.main_screen.echo())

    def _is_above_question(self, event: events.Event) -> bool:
        """Whether this is for the conversation, which can be read while a question is open."""
        dock = self._questions.dialog
        if dock is None or dock is not self.screen:
            return False
        if isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
            step = -1 if isinstance(event, events.MouseScrollUp) else 1
            is_stuck = not (dock.can_page(step) or dock.can_page(-step))
            return is_stuck or not dock.covers(event.screen_y)
        if isinstance(event, events.MouseDown):
            return not dock.covers(event.screen_y)
        if isinstance(event, events.MouseEvent):
            # A selection that ends over an answer must not click it.
            return self.main_screen.transcript.is_dragging
        return isinstance(event, events.Key) and self._questions.is_for_conversation(
            event.key, dock
        )

    async def _take_above_question(
        self, event: events.Key | events.Paste | events.MouseEvent
    ) -> None:
        if not isinstance(event, events.Key):
            await self._take(event)
        elif pending := KEY_ACTIONS[event.key](self.actions):
            await pending

    async def _pass_to_dialog(self, event: events.Event) -> None:
        """Wait for it to act, so that keys after the one that closes it reach the composer."""
        dialog = self.screen
        handled = asyncio.Event()
        await super().on_event(event)
        if isinstance(event, events.Key) and dialog.call_later(handled.set):
            with suppress(TimeoutError):
                await asyncio.wait_for(handled.wait(), _DIALOG_TIMEOUT)

    async def _take(self, event: events.Key | events.Paste | events.MouseEvent) -> None:
        if self.main_screen.selecting:
            if isinstance(event, events.Key) and event.key in ("f3", "escape"):
                self.actions.browsing.end_selecting()
        elif isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
            self.actions.browsing.scroll(-3 if isinstance(event, events.MouseScrollUp) else 3)
        elif isinstance(event, events.MouseEvent):
            self.actions.browsing.use_mouse(event)
        elif isinstance(event, events.Paste):
            self._questions.last_key_at = time.monotonic()
            self.main_screen.composer.take_paste(event.text)
        elif isinstance(event, events.Key):
            await self._press(event)

    async def _press(self, key: events.Key) -> None:
        self.main_screen.transcript.clear_selection()
        action = KEY_ACTIONS.get(key.key)
        if self.main_screen.composer.take_vi_key(key.key, key.character):
            pass
        elif action:
            pending = action(self.actions)
            if pending:
                await pending
        elif key.character and key.character >= " ":
            self.main_screen.composer.insert(key.character)
        # Sending a prompt is the end of typing, so a question need not wait for more.
        self._questions.last_key_at = -math.inf if key.key == "enter" else time.monotonic()

    @work
    async def _load_history_soon(self) -> None:
        await self._load_history()

    async def _load_history(self) -> None:
        self.main_screen.composer.history.load(await self._connection.ask(core.ListInputs()))
        self._has_history = True

    @work
    async def _warm_up(self) -> None:
        await warm_up()

    def _on_session_event(self, event: Event) -> None:
        if self.is_exiting or not self.is_running:
            return
        try:
            if isinstance(event, core.ChangesShown):
                self.actions.dialogs.open_review(event)
                return
            if isinstance(event, SessionsShown):
                self.actions.dialogs.show_sessions(event)
                return
            self.main_screen.feed(event)
            self.actions.dialogs.feed(event)
            self._questions.feed(event)
            if not isinstance(event, core.TextDelta):
                self._act_on(event)
                self._ring_for(event)
            if isinstance(event, TITLE_EVENTS):
                self._show_title()
        except Exception as error:
            self.fail(error)

    def _act_on(self, event: Event) -> None:
        match event:
            case core.PermissionAsked() | core.ChoiceAsked() | core.TextAsked():
                self._questions.show()
            case core.QuestionClosed(question_id):
                self._questions.close(question_id)
            case core.DraftRestored(text):
                self.actions.give_back(text)
            case core.CopyRequested():
                self.actions.browsing.copy(event)
            case core.ViewRequested("selection"):
                self.call_later(self.actions.browsing.begin_selecting)
            case core.ViewRequested("keys"):
                self.main_screen.transcript.feed(KEYS)
            case core.ViewRequested("files"):
                self.actions.dialogs.open_files()
            case core.ViewRequested("thinking", mode):
                self._show_thinking(mode)
            case core.ExitRequested():
                self._keeps_draft = event.keep_running
                self.exit()

    def _show_title(self) -> None:
        if self.terminal:
            self.terminal.set_title(title_sequence(self._connection.state))

    def _show_thinking(self, name: str) -> None:
        for mode in get_args(ThinkingDisplay):
            if mode == name:
                self.main_screen.transcript.set_thinking(mode)
                self.main_screen.say(f"Reasoning display: {mode}.")

    def _ring_for(self, event: Event) -> None:
        if isinstance(event, core.TurnEnded):
            self._worth_a_bell = event.outcome not in ("interrupted", "denied")
        finished = isinstance(event, core.BusyChanged) and not event.busy and self._worth_a_bell
        from_the_model = isinstance(event, Question) and self._connection.state.running_calls
        if finished or from_the_model or isinstance(event, core.PermissionAsked):
            self._worth_a_bell = False
            if self._settings.bell:
                self.bell()
