"""F4: the model's reasoning, a request at a time."""

from rich.segment import Segment
from textual import events

from generalist.render import Line, MarkdownStream, Theme, fit
from generalist.render._internal import BOLD
from generalist.tui._dialogs.controls import Scroller
from generalist.tui._dialogs.frame import Dialog, Hints
from generalist.tui._dialogs.rows import flat, padded, paragraph, rule
from generalist.tui._reasoning_log import ReasoningLog, RequestReasoning

_FRAME_SECONDS = 0.05
_TALLEST = 32


class _GrowingText:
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
    """Shows one request's reasoning from a `ReasoningLog`. Left and Right turn to the others.

    It follows the latest request until the user scrolls back, or turns to an earlier one.
    """

    def __init__(self, log: ReasoningLog) -> None:
        super().__init__("Reasoning")
        self._reasoning = log
        self._request: RequestReasoning | None = None
        self._layout: _GrowingText | None = None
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
        requests = self._reasoning.requests
        self._redraw_due = False
        if not requests:
            return paragraph("No request has been made yet.", width, theme.muted)
        keeping_up = self._on_latest and (self._page.following or not self._page.out_of_view)
        if self._request not in requests or (keeping_up and self._request is not requests[-1]):
            self._turn_to(len(requests) - 1)
        request = self._request or requests[-1]
        self._page.rows = self._rows(request, width)
        room = min(height - 3, _TALLEST)
        shown = padded(self._page.lines(room), room)
        edge = rule(width, theme, self._page.out_of_view)
        return [fit(self._heading(request), width), rule(width, theme), *shown, edge]

    def hints(self) -> Hints:
        return [("←→", "other requests"), ("↑↓ PgUp PgDn", "scroll"), ("Esc", "close")]

    async def pressed(self, event: events.Key) -> None:
        requests = self._reasoning.requests
        if event.key == "f4":
            self.finish(None)
        elif event.key in ("left", "right") and self._request and self._request in requests:
            index = requests.index(self._request) + (1 if event.key == "right" else -1)
            if 0 <= index < len(requests):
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
        requests = self._reasoning.requests
        self._request = requests[index]
        self._on_latest = index == len(requests) - 1
        self._page.top = 0
        self._page.following = self._request.state == "live"

    def _heading(self, request: RequestReasoning) -> Line:
        theme = self.palette
        last = self._reasoning.requests[-1]
        line = [Segment(f"Request {request.number} of {last.number}", BOLD)]
        if request.state != "committed":
            style = theme.accent if request.state == "live" else theme.warning
            line += [Segment(" · ", theme.muted), Segment(request.state, style)]
        if request.model:
            line.append(Segment(f" · {flat(request.model)}", theme.muted))
        return line

    def _rows(self, request: RequestReasoning, width: int) -> list[Line]:
        text = request.text
        layout = self._layout
        if not text.strip():
            when = "so far" if request.state == "live" else "for this request"
            return paragraph(
                f"The provider supplied no reasoning {when}.", width, self.palette.muted
            )
        if not layout or layout.width != width or not text.startswith(layout.text):
            layout = _GrowingText(width, self.palette)
            self._layout = layout
        return layout.grow_to(text)
