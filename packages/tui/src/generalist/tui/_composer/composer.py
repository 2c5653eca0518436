"""The prompt at the bottom of the screen, and its menu of completions."""

import re
from collections.abc import Callable, Sequence
from os.path import commonprefix
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.segment import Segment
from textual import work
from textual.geometry import Offset
from textual.keys import key_to_character

from generalist.core import Complete, Completion, Connection, RememberInput, Submit
from generalist.core._internal import kind_of, one_line
from generalist.render._internal import BOLD, POINTER, placed_after, text_to_paste, unmarked
from generalist.tui._composer.draft import Draft, DraftRows, PromptHistory
from generalist.tui._early_look import PLACEHOLDER
from generalist.tui._panels.panel import Panel, spread

if TYPE_CHECKING:
    from generalist.tui._composer.vi import ViKeys

_MOST_ROWS = 8


class CompletionMenu(Panel):
    """The commands and paths that could complete what is being typed. At first none is chosen."""

    items: Sequence[Completion] = ()
    _index: int | None = None

    @property
    def chosen(self) -> Completion | None:
        return None if self._index is None else self.items[self._index]

    def offer(self, items: Sequence[Completion]) -> None:
        self.items = items
        self._index = None
        self.draw()

    def move(self, step: int) -> None:
        if self._index is None:
            self._index = 0 if step > 0 else len(self.items) - 1
        else:
            self._index = (self._index + step) % len(self.items)
        self.draw()

    def draw(self) -> None:
        theme = self.palette
        width = self.full_width
        height = max(min(_MOST_ROWS, self.app.size.height // 2), 1)
        first = max(min((self._index or 0) - height // 2, len(self.items) - height), 0)
        names = [one_line(item.text, width) for item in self.items[first : first + height]]
        column = min(max(map(cell_len, names), default=0), width // 2)
        lines = []
        for index, name in enumerate(names, first):
            chosen = index == self._index
            gap = " " * max(column - cell_len(name), 0)
            about = one_line(self.items[index].description, width)
            left = [
                Segment(f"▸ {name}", theme.accent + BOLD) if chosen else Segment(f"  {name}"),
                Segment(f"{gap}  {about}", None if chosen else theme.muted),
            ]
            more = len(self.items) - index - 1 if index == first + height - 1 else 0
            right = [Segment(f"{more} more", theme.muted)] if more else []
            lines.append(spread(left, right, width))
        self.show(lines)


CaretTarget = Callable[[Draft], int]
"""Gives the offset that the caret moves or cuts to, as `Draft.word_left` does."""


_INDENT = "    "
_GROUP = "completion"


class Composer(Panel):
    """Edits and draws the draft, completes it, and sends it to the session.

    The app gives it every key, so it needs no focus. Call `draw` after a change.
    """

    def __init__(
        self,
        connection: Connection,
        on_menu_filled: Callable[[], None],
        show_latest: Callable[[], None],
    ) -> None:
        super().__init__()
        self.draft = Draft()
        self.history = PromptHistory()
        self.menu = CompletionMenu()
        self._connection = connection
        self._on_menu_filled = on_menu_filled
        self._show_latest = show_latest
        self._cut_text = ""
        self._recalled = False
        self._top = 0
        self.vi: ViKeys | None = None

    def use_vi_keys(self) -> None:
        from generalist.tui._composer.vi import ViKeys

        self.vi = ViKeys(self._browse)

    def take_vi_key(self, key: str, character: str | None) -> bool:
        """Returns false if the key keeps its usual meaning."""
        vi = self.vi
        if not vi:
            return False
        vi.follow(self.draft)
        # A terminal sends Esc and a quick key after it as Alt with that key.
        after_escape = (
            key_to_character(key.removeprefix("alt+")) if key.startswith("alt+") else None
        )
        if key in ("escape", "ctrl+left_square_bracket"):
            vi.escape()
        elif after_escape and after_escape.isprintable():
            vi.escape()
            vi.press(after_escape)
        elif vi.mode == "INSERT":
            return False
        elif key == "ctrl+r":
            vi.redo()
        elif key == "backspace":
            vi.press("h")
        elif character and character >= " ":
            vi.press(character)
        else:
            vi.pending = ""
            return False
        self._recalled = False
        self.close_menu()
        return True

    def insert(self, text: str) -> None:
        self.draft.insert(text)
        self._edited()

    def paste(self, text: str) -> None:
        self.draft.paste(text)
        self._edited()

    def take_paste(self, text: str) -> None:
        """Insert what the terminal has pasted. A dropped image becomes an `@path`."""
        self.paste(text_to_paste(text, self._before_caret, self._connection.state.status.cwd))

    def attach(self, mentions: str) -> None:
        self.paste(placed_after(self._before_caret, mentions))

    def replace(self, text: str) -> None:
        self.draft = Draft(text)
        self._recalled = False
        self.close_menu()

    def move(self, target: CaretTarget) -> None:
        self.draft.caret = target(self.draft)
        self._recalled = False
        self.close_menu()

    def delete(self, target: CaretTarget) -> None:
        self.draft.cut(target(self.draft))
        self._edited()

    def cut(self, target: CaretTarget) -> None:
        self._cut_text = self.draft.cut(target(self.draft)) or self._cut_text
        self._edited()

    def paste_cut(self) -> None:
        self.paste(self._cut_text)

    def clear(self) -> None:
        """Empty it. Up brings the text back."""
        self.history.add(self.history.finish().whole)
        self.history.add(self.draft.whole)
        self.replace("")

    def step(self, rows: int) -> None:
        """Go up or down the menu, the draft or the history, whichever applies first."""
        if self.menu.items:
            return self.menu.move(rows)
        layout = self._rows()
        if not self._recalled and 0 <= layout.caret_row + rows < len(layout.spans):
            self.draft.caret = layout.offset_in(layout.caret_row + rows)
        elif self._recalled or "\n" not in self.draft.text:
            self._browse(rows)
            self._recalled = True
        return None

    def _browse(self, rows: int) -> Draft:
        self.close_menu()
        self.draft = self.history.step(self.draft, -rows)
        return self.draft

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
        self._connection.send(RememberInput(text))
        # What is queued shows beside the conversation, so it need not disturb the reader.
        if text and (kind_of(text) == "command" or not self._connection.state.busy):
            self._show_latest()
        self._connection.send(Submit(text, follow_up))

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
        if self.vi:  # Other keys, and the session, also change the draft.
            self.vi.follow(self.draft)
            self.vi.settle()
        theme = self.palette
        layout = self._rows()
        height = self._most_rows
        top = min(layout.row_of(self._top), layout.caret_row, max(len(layout.spans) - height, 0))
        top = max(top, layout.caret_row - height + 1)
        self._top = layout.spans[top].start
        lines = []
        for row in range(top, min(top + height, len(layout.spans))):
            margin = Segment("  ")
            if not layout.spans[row].start:
                margin = Segment(POINTER, theme.accent + BOLD)
            elif row == top or (row == top + height - 1 and row + 1 < len(layout.spans)):
                margin = Segment("↑ " if row == top else "↓ ", theme.muted)
            lines.append([margin, *layout.line(row, theme.accent)])
        if not self.draft.text:
            lines[0].append(Segment(PLACEHOLDER, theme.muted))
        # An input method opens its window at the terminal's cursor.
        if self.is_attached and self.screen.is_active:
            caret = Offset(len(POINTER) + layout.caret_column, layout.caret_row - top)
            self.app.cursor_position = self.content_region.offset + caret
        self.show(lines)

    @property
    def _before_caret(self) -> str:
        return self.draft.text[: self.draft.caret]

    @property
    def _most_rows(self) -> int:
        return max(self.app.size.height // 3, 1)

    def _rows(self) -> DraftRows:
        return DraftRows(self.draft, max(self.full_width - len(POINTER) - 1, 2), self._most_rows)

    def _edited(self) -> None:
        self._recalled = False
        if self.draft.text.startswith("/") or re.search("[@\uff20]", self.draft.text):
            if self.menu.chosen:
                self.menu.offer(self.menu.items)
            self._fill_menu()
        else:
            self.close_menu()

    async def _completions(self) -> list[Completion]:
        text = self.draft.text
        caret = self.draft.caret
        found = await self._connection.ask(Complete(unmarked(text[:caret])))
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
