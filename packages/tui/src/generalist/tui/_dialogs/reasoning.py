"""F4: the model's reasoning, a request at a time."""

from rich.segment import Segment
from textual import events

from generalist.render import Line, MarkdownStream, Theme, fit
from generalist.tui._dialogs.frame import Dialog, Hints
from generalist.tui._dialogs.reasoning_log import ReasoningLog, Thought
from generalist.tui._dialogs.rows import BOLD, flat, padded, paragraph, rule
from generalist.tui._dialogs.scroller import Scroller

_FRAME_SECONDS = 0.05
_TALLEST = 32


class _Layout:
    """The lines of a text that usually only grows."""

    def __init__(self, width: int, theme: Theme) -> None:
        self.width = width
        self.text = ""
        self._stream = MarkdownStream(width, theme)
        self._final: list[Line] = []

    def grow_to(self, text: str) -> list[Line]:
        self._stream.feed(text[len(self.text) :])
        self.text = text
        self._final += self._stream.take()
        return self._final + self._stream.tail()


class ReasoningDialog(Dialog[None]):
    """It follows the latest request until the user scrolls back, or turns to an earlier one."""

    def __init__(self, log: ReasoningLog) -> None:
        super().__init__("Reasoning")
        self._reasoning = log
        self._thought: Thought | None = None
        self._layout: _Layout | None = None
        self._page = Scroller()
        self._on_latest = True
        self._redraw_due = False

    def on_mount(self) -> None:
        self._reasoning.on_change = self._redraw_soon

    def on_unmount(self) -> None:
        if self._reasoning.on_change == self._redraw_soon:
            self._reasoning.on_change = None

    def draw(self, width: int, height: int) -> list[Line]:
        theme = self.palette
        thoughts = self._reasoning.thoughts
        self._redraw_due = False
        if not thoughts:
            return paragraph("No request has been made yet.", width, theme.muted)
        keeping_up = self._on_latest and (self._page.following or not self._page.out_of_view)
        if self._thought not in thoughts or (keeping_up and self._thought is not thoughts[-1]):
            self._turn_to(len(thoughts) - 1)
        thought = self._thought or thoughts[-1]
        self._page.rows = self._rows(thought, width)
        room = min(height - 3, _TALLEST)
        shown = padded(self._page.lines(room), room)
        edge = rule(width, theme, self._page.out_of_view)
        return [fit(self._heading(thought), width), rule(width, theme), *shown, edge]

    def hints(self) -> Hints:
        return [("←→", "other requests"), ("↑↓ PgUp PgDn", "scroll"), ("Esc", "close")]

    async def pressed(self, event: events.Key) -> None:
        thoughts = self._reasoning.thoughts
        if event.key == "f4":
            self.finish(None)
        elif event.key in ("left", "right") and self._thought and self._thought in thoughts:
            index = thoughts.index(self._thought) + (1 if event.key == "right" else -1)
            if 0 <= index < len(thoughts):
                self._turn_to(index)
        else:
            self._page.press(event.key)

    def wheeled(self, step: int) -> None:
        self._page.wheel(step)

    def _redraw_soon(self) -> None:
        if not self._redraw_due:
            self._redraw_due = True
            self.set_timer(_FRAME_SECONDS, self.redraw)

    def _turn_to(self, index: int) -> None:
        thoughts = self._reasoning.thoughts
        self._thought = thoughts[index]
        self._on_latest = index == len(thoughts) - 1
        self._page.top = 0
        self._page.following = self._thought.state == "live"

    def _heading(self, thought: Thought) -> Line:
        theme = self.palette
        last = self._reasoning.thoughts[-1]
        line = [Segment(f"Request {thought.number} of {last.number}", BOLD)]
        if thought.state != "committed":
            style = theme.accent if thought.state == "live" else theme.warning
            line += [Segment(" · ", theme.muted), Segment(thought.state, style)]
        if thought.model:
            line.append(Segment(f" · {flat(thought.model)}", theme.muted))
        return line

    def _rows(self, thought: Thought, width: int) -> list[Line]:
        text = thought.text
        layout = self._layout
        if not text.strip():
            when = "so far" if thought.state == "live" else "for this request"
            return paragraph(
                f"The provider supplied no reasoning {when}.", width, self.palette.muted
            )
        if not layout or layout.width != width or not text.startswith(layout.text):
            layout = self._layout = _Layout(width, self.palette)
        return layout.grow_to(text)
