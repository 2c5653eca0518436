"""The dialogs that search: the conversation, earlier inputs and the project's files."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Generic

from rich.segment import Segment
from textual import events

from generalist.core import Connection, FindFiles, GeneralistError
from generalist.core._internal import FileMatch
from generalist.render import Line
from generalist.tui._dialogs.controls import ChoiceList, Item, TextField
from generalist.tui._dialogs.frame import Dialog, Hints, Result
from generalist.tui._dialogs.rows import excerpt, flat, has_words, marking, padded, paragraph, rule

# A longer query is a paste gone astray. Its start finds whatever the whole would.
_LONGEST_QUERY = 500


class SearchDialog(Dialog[Result], Generic[Item, Result]):
    """A query above a list of what it matches. Its height does not change as the matches do."""

    ACTION: ClassVar[str] = "choose"
    list_height = 20

    def __init__(self, title: str, placeholder: str) -> None:
        super().__init__(title)
        self._field = TextField(placeholder)
        self.matches = ChoiceList(self.describe)

    @property
    def wanted(self) -> str:
        return self._field.text[:_LONGEST_QUERY]

    def search(self) -> None:
        """Fill `matches` for what is `wanted`."""
        raise NotImplementedError

    def describe(self, item: Item, width: int) -> Line:
        raise NotImplementedError

    def take(self, item: Item) -> None:
        raise NotImplementedError

    def why_empty(self) -> str:
        return "Nothing matches."

    def accept(self) -> None:
        if (item := self.matches.chosen) is not None:
            self.take(item)

    def on_mount(self) -> None:
        self.search()

    def draw(self, width: int, height: int) -> list[Line]:
        theme = self.palette
        room = min(height - 2, self.list_height)
        rows = self.matches.lines(width, room, theme, self.highlight)
        rows = rows or [
            [Segment("  "), *line]
            for line in paragraph(self.why_empty(), max(width - 2, 1), theme.muted)[:room]
        ]
        query = [Segment("  "), *self._field.line(max(width - 2, 1), theme)]
        return [query, rule(width, theme, self.matches.position), *padded(rows, room)]

    def hints(self) -> Hints:
        return [("↑↓", "move"), ("Enter", self.ACTION), ("Esc", "close")]

    async def pressed(self, event: events.Key) -> None:
        if event.key == "enter":
            self.accept()
        elif not self.matches.press(event.key):
            before = self.wanted
            self._field.press(event)
            if self.wanted != before:
                self.search()

    def pasted(self, text: str) -> None:
        self._field.paste(text)
        self.search()

    def wheeled(self, step: int) -> None:
        self.matches.move(step)

    def clicked(self, index: int) -> None:
        self.matches.choose(index)
        self.accept()


if TYPE_CHECKING:
    from generalist.tui._transcript.search import Hit
    from generalist.tui._transcript.view import TranscriptView

_KIND_WIDTH = 11


class FindDialog(SearchDialog["Hit", None]):
    """Ctrl+F: searches the conversation, and scrolls `view` to the chosen match."""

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


class HistoryDialog(SearchDialog[str, str]):
    """Ctrl+R: searches what was typed before. It takes `inputs` oldest first, and gives one."""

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


_PAUSE_SECONDS = 0.25


class FilesDialog(SearchDialog[FileMatch, str]):
    """Ctrl+P: searches the project's files, and gives the `@` mention of the chosen one.

    Lines that match follow the names that do.
    """

    ACTION = "attach"

    def __init__(self, connection: Connection) -> None:
        super().__init__("Files", "Search file names and contents")
        self._connection = connection
        self._reading = asyncio.Lock()
        self._listed: str | None = None
        self._searched: str | None = None
        self._accepting = False
        self._error = ""

    def search(self) -> None:
        self._accepting = False
        self._error = ""
        self.run_worker(self._search(self.wanted))

    def accept(self) -> None:
        # An Enter that outran the search is meant for its best match, not for the old list.
        self._accepting = self._listed != self.wanted
        if not self._accepting:
            super().accept()

    def describe(self, item: FileMatch, width: int) -> Line:
        theme = self.palette
        if not item.line:
            return marking(item.path, self.wanted, width, theme)
        place = f"{flat(item.path)}:{item.line}  "
        most = max(width // 2, 2)
        place = place if len(place) <= most else f"…{place[1 - most :]}"
        room = max(width - len(place), 1)
        return [Segment(place, theme.muted), *marking(item.text, self.wanted, room, theme)]

    def take(self, item: FileMatch) -> None:
        self.finish(item.mention)

    def why_empty(self) -> str:
        return self._error or (super().why_empty() if self._searched == self.wanted else "Looking…")

    async def _search(self, query: str) -> None:
        try:
            names = await self._connection.ask(FindFiles(query))
            if query != self.wanted:
                return
            self._listed = query
            self.matches.show(names)
            if self._accepting:
                self.accept()
            self.redraw()
            lines = await self._lines_holding(query)
            if query == self.wanted:
                self._searched = query
                self.matches.show([*names, *lines], self.matches.index)
        except GeneralistError as error:
            self._error = str(error)
            self.remark = self._error if self.matches.items else ""
        self.redraw()

    async def _lines_holding(self, query: str) -> Sequence[FileMatch]:
        """This reads every file, so it waits for a pause, and for the search before it to end."""
        await asyncio.sleep(_PAUSE_SECONDS)
        async with self._reading:
            if query != self.wanted:
                return ()
            return await self._connection.ask(FindFiles(query, in_content=True))
