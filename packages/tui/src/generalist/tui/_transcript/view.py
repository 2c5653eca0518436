"""The widget that shows the conversation."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Offset, Region, Size
from textual.message import Message
from textual.strip import Strip
from textual.timer import Timer
from textual.widget import Widget

from generalist.core import ConversationOpened, Event, SessionState, TurnEnded
from generalist.render import Line, Theme
from generalist.tui._transcript import search
from generalist.tui._transcript.layout import Anchor, RowLayout, RowPosition, Viewport
from generalist.tui._transcript.log import Thinking, TranscriptLog
from generalist.tui._transcript.out_of_view import CallSummary, calls_out_of_view
from generalist.tui._transcript.search import Hit
from generalist.tui._transcript.selection import Cell, Selection

_FRAME_SECONDS = 1 / 20
_CLOCK_SECONDS = 0.1
_WHEEL_ROWS = 3
_EDGE_SCROLL_SECONDS = 0.05
_LEAST_WIDTH_FOR_MARGINS = 8


class TranscriptView(Widget, can_focus=False):
    """Draws a session's events, at a cost that depends on the screen and not on their number.

    It joins three parts: `TranscriptLog` holds the items, `RowLayout` turns them into rows, and
    `Viewport` says which rows are on screen. It also scrolls, searches, selects and keeps a
    bookmark.
    """

    ALLOW_SELECT = False
    DEFAULT_CSS = """
    TranscriptView { width: 1fr; height: 1fr; }
    """

    @dataclass
    class FollowChanged(Message):
        """The view has left the latest text, or has come back to it."""

        following: bool

    class ActivityChanged(Message):
        """There is something new in `calls_out_of_view`."""

    def __init__(self, state: SessionState | None = None, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self.calls_out_of_view: list[CallSummary] = []
        self._transcript_log = TranscriptLog(state)
        self._row_layout = RowLayout(self._transcript_log)
        self._viewport = Viewport(self._row_layout)
        self._bookmark: Anchor | None = None
        self._hit: Hit | None = None
        self._marks: tuple[Hit, list[Line], dict[int, Line]] | None = None
        self._shown: list[tuple[Line, bool]] = []
        self._positions: list[RowPosition] = []
        self._selection: Selection | None = None
        self._pointer: Offset | None = None
        """Where the mouse is in this widget, while it drags."""
        self._held_at: Anchor | None = None
        """Where a drag has stopped the view, which would otherwise follow the latest text."""
        self._edge_scroll: Timer | None = None
        self._shown_size = Size(0, 0)
        self._base = Style()
        self._drawn_at = 0.0
        self._clock: Timer | None = None
        self._paused = False
        self._frame_due = False
        self._was_following = True

    @property
    def following(self) -> bool:
        return self._viewport.anchor is None or self._viewport.anchor is self._held_at

    @property
    def is_dragging(self) -> bool:
        return self._pointer is not None

    @property
    def paused(self) -> bool:
        """While it is set, events are taken and nothing is drawn."""
        return self._paused

    @paused.setter
    def paused(self, paused: bool) -> None:
        self._paused = paused
        self._draw()

    def feed(self, event: Event) -> None:
        """Take any event of a session. What it changes is drawn with the next frame."""
        if isinstance(event, ConversationOpened):
            self._transcript_log.reopen(event.messages, event.summaries)
            self._row_layout.forget()
            self._viewport.anchor = None
            self._bookmark = None
            self._hit = None
            self._drop_selection()
            self._row_layout.opened = None
        elif not self._transcript_log.feed(event):
            return
        if isinstance(event, TurnEnded):
            self.call_later(self._draw)  # No more text is coming, so there is nothing to wait for.
        elif not (self._frame_due or self._paused) and self.is_running:
            self._frame_due = True
            wait = self._drawn_at + _FRAME_SECONDS - time.monotonic()
            if wait > 0:
                self.set_timer(wait, self._frame)
            else:
                self.call_later(self._frame)

    def set_theme(self, theme: Theme) -> None:
        self._row_layout.theme = theme
        self._row_layout.forget()
        self._draw()

    def set_thinking(self, mode: Thinking) -> None:
        """Show all reasoning, only that since the latest prompt, or none."""
        self._transcript_log.thinking = mode
        self._draw()

    def toggle_folded(self) -> bool:
        """Unfold every tool call, or fold them again. Returns whether they are now folded."""
        self._row_layout.unfolded = not self._row_layout.unfolded
        self._row_layout.opened = None
        self._row_layout.forget()
        self._draw()
        return not self._row_layout.unfolded

    def scroll_rows(self, count: int) -> None:
        """Scroll down, or up if `count` is negative."""
        self._viewport.scroll(count)
        self._draw()

    def scroll_pages(self, count: int) -> None:
        self.scroll_rows(count * max(1, self._viewport.height - 2))

    def jump_to_top(self) -> None:
        self._viewport.to_top()
        self._draw()

    def jump_to_latest(self) -> None:
        self._viewport.anchor = None
        self._draw()

    def toggle_bookmark(self) -> str:
        """Set the bookmark, or go back to it and clear it. Returns a sentence that says which."""
        if self._bookmark is None:
            self._bookmark = self._viewport.here()
            return "Bookmark set. Alt+G comes back here."
        self._viewport.return_to(self._bookmark)
        self._bookmark = None
        self._draw()
        return "Back at the bookmark."

    def find(self, query: str) -> Sequence[Hit]:
        """The latest 200 matches in any case, latest first. Folded text is searched too."""
        return search.find(self._transcript_log, query)

    def reveal(self, hit: Hit) -> None:
        """Go to a hit, and mark it until the view follows the latest text again."""
        items = self._transcript_log.items
        if hit.index >= len(items) or items[hit.index] is not hit.item:
            return
        self._hit = hit
        if hit.kind == "tool":
            self._row_layout.opened = hit.item
            self._row_layout.forget()
        start, marks = self._marked_rows(hit)
        self._viewport.show(RowPosition(hit.index, start, min(marks, default=0)))
        self._draw()

    def begin_drag(self, point: Offset) -> None:
        """Begin to select at this point of the screen, if it is in the conversation.

        The view stands still until the drag ends, so that text does not stream past the mouse.
        """
        self.clear_selection()
        if not (self._positions and self.region.contains_point(point)):
            return
        if self._viewport.anchor is None:
            self._held_at = self._viewport.stay_at(self._positions[0])
        self._pointer = point - self.region.offset
        self._selection = Selection(self._cell_at(self._pointer))

    def drag_to(self, point: Offset) -> bool:
        """Returns whether a drag has begun. Above or below the conversation, it scrolls."""
        if self._pointer is None:
            return False
        self._pointer = point - self.region.offset
        self._draw()
        if self._edge_scroll is None:
            self._scroll_towards_pointer()
        return True

    def end_drag(self, point: Offset) -> str:
        """Returns the selected text. It stays highlighted until `clear_selection`."""
        if self._selection is None or self._pointer is None:
            return ""
        self._selection.extend(self._cell_at(point - self.region.offset))
        text = self._selection.text(self._row_layout)
        self._let_go()
        self._draw()
        return text

    def clear_selection(self) -> None:
        if self._selection:
            self._drop_selection()
            self._draw()

    def _drop_selection(self) -> None:
        self._selection = None
        self._let_go()

    def _let_go(self) -> None:
        if self.following:
            self._viewport.anchor = None
        self._pointer = None
        self._held_at = None

    def _scroll_towards_pointer(self) -> None:
        self._edge_scroll = None
        if self._pointer is None:
            return
        y = self._pointer.y
        rows = y if y < 0 else max(y - self.size.height + 1, 0)
        if rows:
            self.scroll_rows(rows)
            self._edge_scroll = self.set_timer(_EDGE_SCROLL_SECONDS, self._scroll_towards_pointer)

    def _cell_at(self, point: Offset) -> Cell:
        """Above the first row is its start, and below the last row is its end."""
        if point.y < 0:
            return Cell(self._positions[0], 0)
        if point.y >= len(self._positions):
            return Cell(self._positions[-1], self.size.width)
        margin = 0 if self.size.width < _LEAST_WIDTH_FOR_MARGINS else 1
        return Cell(self._positions[point.y], max(point.x - margin, 0))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_rows(-_WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_rows(_WHEEL_ROWS)

    def render_lines(self, crop: Region) -> list[Strip]:
        # The first paint at a new size comes before the Resize event.
        if self.size != self._shown_size and not self._paused:
            self._compose_rows()
        self._base = self.rich_style  # too slow to ask for with each row
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        line, thumb = self._shown[y] if y < len(self._shown) else ([], False)
        width = self.size.width
        base = self._base
        if width < _LEAST_WIDTH_FOR_MARGINS:
            return Strip(line).adjust_cell_length(width).apply_style(base)
        text = Strip([Segment(" "), *line]).adjust_cell_length(width - 1)
        edge = Segment("▐", self._row_layout.theme.muted) if thumb else Segment(" ")
        return Strip([*text, edge], width).apply_style(base)

    def _frame(self) -> None:
        self._frame_due = False
        self._draw()

    def _tick(self) -> None:
        self._clock = None
        for item in self._transcript_log.running.values():
            item.changed()
        self._draw()

    def _draw(self) -> None:
        """Repaint the rows that have changed."""
        if self._paused or not self.is_running or not self.size:
            return
        before = self._shown
        self._compose_rows()
        count = max(len(before), len(self._shown))
        changed = [y for y in range(count) if before[y : y + 1] != self._shown[y : y + 1]]
        if changed:
            self.refresh(Region(0, changed[0], self.size.width, changed[-1] - changed[0] + 1))
        self._drawn_at = time.monotonic()

    def _compose_rows(self) -> None:
        self._fit()
        rows = self._viewport.rows()
        if self.following:
            self._hit = None
            self._marks = None
        elif self._hit:
            rows = self._with_marks(rows, self._hit)
        self._positions = [position for position, _ in rows]
        if not rows:
            self._drop_selection()
        elif selection := self._selection:
            if self._pointer is not None:
                selection.extend(self._cell_at(self._pointer))
            rows = [(position, selection.highlighted(position, line)) for position, line in rows]
        thumb = range(0) if self.following else self._thumb(rows[0][0], rows[-1][0])
        lines = [line for _, line in rows] + [[]] * (self._viewport.height - len(rows))
        self._shown = [(line, y in thumb) for y, line in enumerate(lines)]
        if self._pointer is None:  # or else the strip would move under the mouse
            self._find_calls_out_of_view(rows)
        if self.following != self._was_following:
            self._was_following = self.following
            self.post_message(self.FollowChanged(self.following))
        if self._transcript_log.running and not self._clock:
            self._clock = self.set_timer(_CLOCK_SECONDS, self._tick)

    def _find_calls_out_of_view(self, rows: list[tuple[RowPosition, Line]]) -> None:
        items = [position.item for position, line in rows if line]
        in_view = range(items[0], items[-1] + 1) if items else range(0)
        calls = calls_out_of_view(self._row_layout, in_view)
        if calls != self.calls_out_of_view:
            self.calls_out_of_view = calls
            self.post_message(self.ActivityChanged())

    def _fit(self) -> None:
        self._shown_size = self.size
        width, height = self.size
        width = max(1, width) if width < _LEAST_WIDTH_FOR_MARGINS else width - 3
        self._viewport.height = max(1, height)
        if width != self._row_layout.width:
            self._drop_selection()
            self._row_layout.width = width
            self._row_layout.forget()

    def _with_marks(
        self, rows: list[tuple[RowPosition, Line]], hit: Hit
    ) -> list[tuple[RowPosition, Line]]:
        if all(position.item != hit.index for position, _ in rows):
            return rows
        start, marks = self._marked_rows(hit)
        return [
            (
                position,
                marks.get(position.row, line) if position[:2] == (hit.index, start) else line,
            )
            for position, line in rows
        ]

    def _marked_rows(self, hit: Hit) -> tuple[int, dict[int, Line]]:
        """The start of the hit's piece, and its rows that are marked."""
        piece = self._row_layout.piece_at(hit.index, hit.offset)
        rows = self._row_layout.rows(hit.index, piece)
        if not (self._marks and self._marks[0] is hit and self._marks[1] is rows):
            end = next((p.start for p in hit.item.pieces() if p.start > piece.start), None)
            self._marks = (hit, rows, search.locate(hit, rows, end))
        return piece.start, self._marks[2]

    def _thumb(self, first: RowPosition, last: RowPosition) -> range:
        height = self._viewport.height
        top = self._row_layout.fraction(first)
        bottom = self._row_layout.fraction(last)
        length = min(height, max(2, height // 8))
        start = round((height - length) * top / max(top + 1 - bottom, 1e-9))
        return range(start, start + length)
