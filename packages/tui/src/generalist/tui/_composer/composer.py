"""The prompt: a draft, with its history and completions."""

import re
from collections.abc import Callable
from os.path import commonprefix

from rich.segment import Segment
from textual import work
from textual.geometry import Offset

from generalist.core import Completion, Session
from generalist.core._internal import kind_of
from generalist.render._internal import unmarked
from generalist.tui._composer.draft import Draft
from generalist.tui._composer.history import History
from generalist.tui._composer.menu import Menu
from generalist.tui._composer.rows import Rows
from generalist.tui._panels.panel import BOLD, Panel

Place = Callable[[Draft], int]

_POINTER = "\u203a "
_INVITATION = "Ask anything. / lists commands, @ attaches a file, ! runs a command"
_INDENT = "    "
_GROUP = "completion"


class Composer(Panel):
    """The app gives it every key, so it needs no focus. Call `draw` after a change."""

    def __init__(
        self, session: Session, on_menu_filled: Callable[[], None], show_latest: Callable[[], None]
    ) -> None:
        super().__init__()
        self.draft = Draft()
        self.history = History()
        self.menu = Menu()
        self._session = session
        self._on_menu_filled = on_menu_filled
        self._show_latest = show_latest
        self._killed = ""
        self._recalled = False
        self._top = 0

    def insert(self, text: str) -> None:
        self.draft.insert(text)
        self._edited()

    def paste(self, text: str) -> None:
        self.draft.paste(text)
        self._edited()

    def replace(self, text: str) -> None:
        self.draft = Draft(text)
        self._recalled = False
        self.close_menu()

    def move(self, place: Place) -> None:
        self.draft.caret = place(self.draft)
        self._recalled = False
        self.close_menu()

    def delete(self, place: Place) -> None:
        self.draft.cut(place(self.draft))
        self._edited()

    def kill(self, place: Place) -> None:
        self._killed = self.draft.cut(place(self.draft)) or self._killed
        self._edited()

    def yank(self) -> None:
        self.paste(self._killed)

    def clear(self) -> None:
        """Empty it. Up brings the text back."""
        self.history.add(self.history.finish().whole)
        self.history.add(self.draft.whole)
        self.replace("")

    def step(self, rows: int) -> None:
        """Go up or down the menu, the draft or the history, whichever applies first."""
        if self.menu.items:
            return self.menu.move(rows)
        laid = self._rows()
        if not self._recalled and 0 <= laid.caret_row + rows < len(laid.spans):
            self.draft.caret = laid.place_in(laid.caret_row + rows)
        elif self._recalled or "\n" not in self.draft.text:
            self.close_menu()
            self.draft = self.history.step(self.draft, -rows)
            self._recalled = True
        return None

    def enter(self) -> None:
        if self.menu.chosen:
            return self._accept(self.menu.chosen)
        typed = self.draft.text.lower()
        offered = [item.text for item in self.menu.items if item.text.startswith(typed)]
        if len(offered) == 1 and re.fullmatch(r"/\S+", typed):
            self.replace(offered[0])
        return self.send(follow_up=False)

    def send(self, *, follow_up: bool) -> None:
        text = self.draft.whole.rstrip().lstrip("\n")
        self.clear()
        self._session.remember_input(text)
        # What is queued shows beside the conversation, so it need not disturb the reader.
        if text and (kind_of(text) == "command" or not self._session.status.busy):
            self._show_latest()
        self._session.submit(text, follow_up=follow_up)

    async def tab(self) -> None:
        """Complete as far as is certain. If nothing completes, send the draft as a follow-up."""
        _, newline, start = self.draft.text[: self.draft.caret].rpartition("\n")
        if newline and not start.strip():
            return self.insert(_INDENT)
        chosen = self.menu.chosen
        self.close_menu()
        found = [chosen] if chosen else await self._completions()
        if not found:
            return self.send(follow_up=True)
        if len(found) == 1:
            return self._accept(found[0])
        shared = commonprefix([item.text for item in found])  # noqa: RUF071
        if shared.startswith("@") and len(shared) > self.draft.caret - found[0].start:
            self.draft.cut(found[0].start)
            self.draft.insert(shared)
        return self.menu.offer(found)

    def close_menu(self) -> None:
        self.workers.cancel_group(self, _GROUP)
        if self.menu.items:
            self.menu.offer(())

    def draw(self) -> None:
        theme = self.look
        laid = self._rows()
        height = self._most_rows
        top = min(laid.row_of(self._top), laid.caret_row, max(len(laid.spans) - height, 0))
        top = max(top, laid.caret_row - height + 1)
        self._top = laid.spans[top].start
        lines = []
        for row in range(top, min(top + height, len(laid.spans))):
            margin = Segment("  ")
            if not laid.spans[row].start:
                margin = Segment(_POINTER, theme.accent + BOLD)
            elif row == top or (row == top + height - 1 and row + 1 < len(laid.spans)):
                margin = Segment("↑ " if row == top else "↓ ", theme.muted)
            lines.append([margin, *laid.line(row, theme.accent)])
        if not self.draft.text:
            lines[0].append(Segment(_INVITATION, theme.muted))
        if self.screen.is_active:  # an input method opens its window at the terminal's cursor
            caret = Offset(len(_POINTER) + laid.caret_column, laid.caret_row - top)
            self.app.cursor_position = self.content_region.offset + caret
        self.show(lines)

    @property
    def _most_rows(self) -> int:
        return max(self.app.size.height // 3, 1)

    def _rows(self) -> Rows:
        return Rows(self.draft, max(self.full_width - len(_POINTER) - 1, 2), self._most_rows)

    def _edited(self) -> None:
        self._recalled = False
        if self.draft.text.startswith("/") or "@" in self.draft.text:
            if self.menu.chosen:
                self.menu.offer(self.menu.items)
            self._fill_menu()
        else:
            self.close_menu()

    async def _completions(self) -> list[Completion]:
        text = self.draft.text
        caret = self.draft.caret
        found = await self._session.complete(unmarked(text[:caret]))
        may_be_command = caret == len(text) and text.lstrip().startswith("/")
        return [item for item in found if may_be_command or item.text.startswith("@")]

    @work(group=_GROUP, exclusive=True)
    async def _fill_menu(self) -> None:
        self.menu.offer(await self._completions())
        self._on_menu_filled()

    def _accept(self, item: Completion) -> None:
        self.draft.cut(min(item.start, self.draft.caret))
        self.insert(item.text if item.text.endswith("/") else f"{item.text} ")
        self.menu.offer(())
