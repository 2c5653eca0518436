"""Ctrl+R: search what was typed before."""

from collections.abc import Sequence

from textual import events

from generalist.render import Line
from generalist.tui._dialogs.rows import has_words, marking
from generalist.tui._dialogs.search import SearchDialog


class HistoryDialog(SearchDialog[str, str]):
    """Takes `inputs` oldest first, and gives the chosen one."""

    ACTION = "put in the draft"

    def __init__(self, inputs: Sequence[str]) -> None:
        super().__init__("History", "Search earlier prompts and commands")
        self._inputs = list(dict.fromkeys(reversed(inputs)))
        self.list_height = max(min(len(self._inputs), self.list_height), 1)

    def search(self) -> None:
        self.matches.show([text for text in self._inputs if has_words(text, self.wanted)])

    def describe(self, item: str, width: int) -> Line:
        return marking(item.replace("\n", " ↵ "), self.wanted, width, self.palette)

    def take(self, item: str) -> None:
        self.finish(item)

    def why_empty(self) -> str:
        return super().why_empty() if self._inputs else "Nothing has been sent here yet."

    async def pressed(self, event: events.Key) -> None:
        if event.key == "ctrl+r":
            self.matches.move(1)
        else:
            await super().pressed(event)
