"""The main screen: where each part stands, and when it is drawn."""

import asyncio
from collections.abc import Sequence

from rich.segment import Segment
from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.timer import Timer

from generalist import core
from generalist.core import Event, Session
from generalist.tui._composer.composer import Composer
from generalist.tui._panels import bars
from generalist.tui._panels.branch import git_branch
from generalist.tui._panels.overview import Overview
from generalist.tui._panels.panel import Panel
from generalist.tui._panels.progress import Progress
from generalist.tui._themes import render_theme
from generalist.tui._transcript import TranscriptView

_FRAME = 1 / 20
_WIDE = 124
_WIDEST_SIDE = 60
# The least height for the header and footer, and for each row of the strip of activity.
_BARS_HEIGHT = 8
_STRIP_HEIGHTS = (14, 18, 22)
_DELTAS = (core.TextDelta, core.ReasoningDelta, core.ToolOutput)


class Board(Screen[None], inherit_bindings=False):
    """Events are gathered and drawn once a frame. At rest, no timer runs."""

    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    Board {
        overflow: hidden hidden;
        TranscriptView { margin-bottom: 1; }
        #body { layers: base menu; }
        #header, #strip, #side, Menu { background: $surface; }
        #side { padding: 0 2; }
        Menu { layer: menu; dock: bottom; }
    }
    """

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.transcript = TranscriptView()
        self.composer = Composer(session, self.draw, self.transcript.jump_to_latest)
        self.progress = Progress()
        self.selecting = False
        self._session = session
        self._overview = Overview()
        self._header = Panel("header")
        self._footer = Panel("footer")
        self._side = Panel("side")
        self._strip = Panel("strip")
        self._state = Panel("state")
        self._status = session.status
        self._status_is_stale = False
        self._branch = ""
        self._frame: Timer | None = None
        self._frame_is_soon = False

    def compose(self) -> ComposeResult:
        yield self._header
        with Vertical(id="body"):
            yield Horizontal(self.transcript, self._side)
            yield self._strip
            yield self.composer.menu
        yield self._state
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

    def feed(self, event: Event) -> None:
        self.transcript.feed(event)
        self.progress.feed(event)
        if not isinstance(event, _DELTAS):
            self._overview.feed(event)
            self._status_is_stale = True
            if isinstance(event, core.BusyChanged) and not event.busy:
                self._read_branch()
        if not self._frame_is_soon:
            self._draw_in(_FRAME)
            self._frame_is_soon = True

    def say(self, remark: str) -> None:
        self.progress.say(remark)
        self.draw()

    def echo(self) -> str:
        """Draw what a key has changed, and return what shows it on the terminal at once."""
        height = self.composer.rows
        self._draw_prompt()
        if height != self.composer.rows:
            self._draw_overview()
        if not self.is_active:
            return ""
        x, y = self.app.cursor_position
        rows = "".join(panel.paint() for panel in (self.composer, self._state, self._footer))
        return f"{rows}\x1b[{y + 1};{x + 1}H" if rows else ""

    def draw(self) -> None:
        if self._status_is_stale:
            self._status = self._session.status
            self._status_is_stale = False
        header = bars.header(self._status, self._header.full_width, render_theme(self.app))
        self._header.show(header if self.app.size.height >= _BARS_HEIGHT else [])
        self._draw_prompt()
        self.composer.menu.draw()
        self._draw_overview()
        self._draw_in(self.progress.changes_in)

    def _draw_overview(self) -> None:
        (columns, rows), theme = self.app.size, render_theme(self.app)
        calls = sum(rows >= least for least in _STRIP_HEIGHTS)
        beside = columns >= _WIDE and calls == len(_STRIP_HEIGHTS)
        self._side.styles.width = width = min(columns * 3 // 10, _WIDEST_SIDE)
        self._side.display = beside
        if beside:
            others = (self._header, self._state, self.composer, self._footer)
            height = rows - sum(panel.rows for panel in others)
            self._side.show(self._overview.column(width - 4, height, theme))
        below = not beside and rows >= _BARS_HEIGHT
        self._strip.show(self._overview.strip(columns - 2, calls, theme) if below else [])

    def _draw_prompt(self) -> None:
        rows = self.app.size.height
        width = self._footer.full_width
        theme = render_theme(self.app)
        state = self.progress.line(
            self._status.remembered_decisions, self.transcript.following, width, theme
        )
        if self.selecting:
            state = [Segment("Copy mode: select with the mouse. F3 or Esc resumes.", theme.warning)]
        self._state.show([state] if rows > 2 else [])
        self.composer.draw()
        footer = bars.footer(self._status, self._branch, self._hints(), width, theme)
        self._footer.show(footer if rows >= _BARS_HEIGHT else [])

    def _hints(self) -> Sequence[tuple[str, str]]:
        draft = self.composer.draft
        queued = [("F2", "queue")] * bool(self._overview.queue)
        paste = [("Ctrl+X", "expand paste")] * draft.has_collapsed
        stop = ("Esc", "stop")
        if not self.is_active:
            return []
        if self.selecting:
            return [("F3", "resume")]
        if self.composer.menu.items:
            return [("↑↓", "choose"), ("Tab", "complete"), ("Esc", "close")]
        if self.progress.busy and draft.text:
            return [("Enter", "steer"), ("Tab", "follow up"), stop, *paste, *queued]
        if self.progress.busy:
            return [stop, *queued, ("Ctrl+O", "unfold"), ("F4", "reasoning")]
        if draft.text:
            return [("Enter", "send"), *paste, ("Ctrl+J", "new line"), ("Ctrl+G", "editor")]
        retry = [("F5", "last prompt")] * bool(self._session.failed_prompt)
        resume = [("/queue resume", "go on"), *queued] * bool(self._overview.paused)
        return [*resume, *retry, ("F1", "help"), ("Ctrl+C", "exit"), ("Ctrl+R", "history")]

    def _draw_in(self, seconds: float | None) -> None:
        if self._frame:
            self._frame.stop()
        self._frame_is_soon = False
        self._frame = self.set_timer(seconds, self.draw) if seconds else None

    @work
    async def _read_branch(self) -> None:
        branch = await asyncio.to_thread(git_branch, self._status.cwd)
        if branch != self._branch:
            self._branch = branch
            self.draw()
