"""Ctrl+P: search the project's files, by name and by content."""

import asyncio
from collections.abc import Sequence

from rich.segment import Segment

from generalist.core import GeneralistError, Session
from generalist.core._internal import FileMatch
from generalist.render import Line
from generalist.tui._dialogs.rows import flat, marking
from generalist.tui._dialogs.search import SearchDialog

_PAUSE_SECONDS = 0.25


class FilesDialog(SearchDialog[FileMatch, str]):
    """Gives the `@` mention of the chosen file. Lines that match follow the names that do."""

    ACTION = "attach"

    def __init__(self, session: Session, query: str = "") -> None:
        super().__init__("Files", "Search file names and contents")
        self._field.paste(query)
        self._files = session.files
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
            names = await self._files.by_name(query)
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
            return await self._files.by_content(query) if query == self.wanted else ()
