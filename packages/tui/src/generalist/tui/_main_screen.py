"""The main screen: where each part stands, and when it is drawn."""

import asyncio
from collections.abc import Sequence

from rich.segment import Segment
from textual import work
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import Screen
from textual.timer import Timer

from generalist import core
from generalist.core import Connection, Event
from generalist.tui._composer.composer import Composer
from generalist.tui._early_look import BARS_HEIGHT
from generalist.tui._function_keys import advertised
from generalist.tui._panels import bars, overview
from generalist.tui._panels.bars import StatusLine, git_branch
from generalist.tui._panels.panel import Panel
from generalist.tui._themes import render_theme
from generalist.tui._transcript.view import TranscriptView

_FRAME = 1 / 20


class MainScreen(Screen[None], inherit_bindings=False):
    """The header, conversation, activity, status line, prompt and footer of a session.

    Events are gathered and drawn once a frame. At rest, no timer runs.
    """

    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    MainScreen {
        overflow: hidden hidden;
        TranscriptView { margin-bottom: 1; }
        #body { layers: base menu; }
        #header, #strip, CompletionMenu { background: $surface; }
        CompletionMenu { layer: menu; dock: bottom; }
    }
    """

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self.transcript = TranscriptView(connection.state)
        self.composer = Composer(connection, self.draw, self.transcript.jump_to_latest)
        self.status_line = StatusLine(connection.state)
        self.selecting = False
        self.shows_strip = True
        self._state = connection.state
        self._header = Panel("header")
        self._footer = Panel("footer")
        self._strip = Panel("strip")
        self._status_panel = Panel("status")
        self._body = Vertical(id="body")
        self._dock_rows = 0
        self._branch = ""
        self._frame: Timer | None = None
        self._frame_is_soon = False

    def compose(self) -> ComposeResult:
        yield self._header
        with self._body:
            yield self.transcript
            yield self._strip
            yield self.composer.menu
        yield self._status_panel
        yield self.composer
        yield self._footer

    def on_mount(self) -> None:
        self.transcript.set_theme(render_theme(self.app))
        self._read_branch()
        self.draw()

    def on_resize(self) -> None:
        self.draw()

    def on_screen_suspend(self) -> None:
        self.draw()

    def on_screen_resume(self) -> None:
        self.draw()

    def on_transcript_view_follow_changed(self) -> None:
        self.draw()

    def on_transcript_view_activity_changed(self) -> None:
        self._draw_strip()

    def feed(self, event: Event) -> None:
        self.transcript.feed(event)
        self.status_line.feed(event)
        if isinstance(event, core.BusyChanged) and not event.busy:
            self._read_branch()
        if not self._frame_is_soon:
            self._draw_in(_FRAME)
            self._frame_is_soon = True

    def say(self, remark: str) -> None:
        self.status_line.say(remark)
        self.draw()

    def make_room(self, rows: int) -> None:
        """End the conversation above a question that is docked in this many rows, or in none."""
        self._dock_rows = rows
        self.draw()

    def put(self, text: str | None) -> None:
        """Add what a dialog has given to the draft."""
        if text:
            self.composer.paste(text)
            self.composer.close_menu()
            self.draw()

    def echo(self) -> str:
        """Draw what a key has changed, and return what shows it on the terminal at once."""
        self._draw_prompt()
        if not self.is_active:
            return ""
        x, y = self.app.cursor_position
        rows = "".join(panel.paint() for panel in (self.composer, self._status_panel, self._footer))
        return f"{rows}\x1b[{y + 1};{x + 1}H" if rows else ""

    def draw(self) -> None:
        header = bars.header(self._state.status, self._header.full_width, render_theme(self.app))
        self._header.show(header if self.app.size.height >= BARS_HEIGHT else [])
        above_dock = max(self.app.size.height - self._header.rows - self._dock_rows, 0)
        self._body.styles.height = above_dock if self._dock_rows else "1fr"
        self._draw_prompt()
        self.composer.menu.draw()
        self._draw_strip()
        self._draw_in(self.status_line.changes_in)

    def _draw_strip(self) -> None:
        lines = []
        if self.shows_strip:
            calls = self.transcript.calls_out_of_view
            width = self._strip.full_width
            theme = render_theme(self.app)
            height = self.app.size.height - self._dock_rows
            lines = overview.strip(self._state, calls, width, height, theme)
        self._strip.show(lines)

    def _draw_prompt(self) -> None:
        rows = self.app.size.height
        width = self._footer.full_width
        theme = render_theme(self.app)
        self.composer.draw()
        vi = self.composer.vi
        mode = f"-- {vi.mode} -- {vi.pending[-8:]}".rstrip() + "  " if vi else ""
        line = self.status_line.line(self.transcript.following, width - len(mode), theme)
        if mode:
            line = [Segment(mode, theme.muted if "INSERT" in mode else theme.accent), *line]
        if self.selecting:
            line = [Segment("Copy mode: select with the mouse. F3 or Esc resumes.", theme.warning)]
        self._status_panel.show([line] if rows > 2 else [])
        footer = bars.footer(self._state.status, self._branch, self._hints(), width, theme)
        self._footer.show(footer if rows >= BARS_HEIGHT else [])

    def _hints(self) -> Sequence[tuple[str, str]]:
        draft = self.composer.draft
        waiting = len(self._state.queue)
        queue_hint = "queue" if self.shows_strip else f"queue ({waiting})"
        queued = [(advertised("F2"), queue_hint)] if waiting else []
        paste = [("Ctrl+X", "expand paste")] if draft.has_collapsed else []
        stop = ("Ctrl+C" if self.composer.vi else "Esc", "stop")
        if not self.is_active:
            return []
        if self.selecting:
            return [("F3", "resume")]
        if self.composer.menu.items:
            return [("↑↓", "choose"), ("Tab", "complete"), ("Esc", "close")]
        if self._state.busy and draft.text:
            return [("Enter", "steer"), ("Tab", "follow up"), stop, *paste, *queued]
        if self._state.busy:
            return [stop, *queued, ("Ctrl+O", "unfold"), (advertised("F4"), "reasoning")]
        if draft.text:
            return [("Enter", "send"), *paste, ("Ctrl+J", "new line"), ("Ctrl+G", "editor")]
        retry = [(advertised("F5"), "last prompt")] if self._state.status.failed_prompt else []
        resume = [("/queue resume", "go on"), *queued] if self._state.paused else []
        show_help = (advertised("F1"), "help")
        return [*resume, *retry, show_help, ("Ctrl+C", "exit"), ("Ctrl+R", "history")]

    def _draw_in(self, seconds: float | None) -> None:
        if self._frame:
            self._frame.stop()
        self._frame_is_soon = False
        self._frame = self.set_timer(seconds, self.draw) if seconds else None

    @work
    async def _read_branch(self) -> None:
        branch = await asyncio.to_thread(git_branch, self._state.status.cwd)
        if branch != self._branch:
            self._branch = branch
            self.draw()
