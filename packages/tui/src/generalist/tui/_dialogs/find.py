"""Ctrl+F: search the conversation."""

from typing import TYPE_CHECKING

from rich.segment import Segment

from generalist.render import Line
from generalist.tui._dialogs.rows import excerpt
from generalist.tui._dialogs.search import SearchDialog

if TYPE_CHECKING:
    from generalist.tui._transcript import Hit, TranscriptView

_KIND_WIDTH = 11


class FindDialog(SearchDialog["Hit", None]):
    """Scrolls `view` to the chosen match."""

    ACTION = "jump to it"

    def __init__(self, view: "TranscriptView") -> None:
        super().__init__("Find", "Search the conversation")
        self._view = view

    def search(self) -> None:
        self.matches.show(self._view.find(self.wanted) if self.wanted else ())

    def describe(self, item: "Hit", width: int) -> Line:
        kind = Segment(f"{item.kind:<{_KIND_WIDTH}}", self.palette.muted)
        room = max(width - _KIND_WIDTH, 1)
        return [kind, *excerpt(item.before, item.match, item.after, room, self.palette)]

    def take(self, item: "Hit") -> None:
        self._view.reveal(item)
        self.finish(None)

    def why_empty(self) -> str:
        return super().why_empty() if self.wanted else ""
