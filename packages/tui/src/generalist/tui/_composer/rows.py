"""A draft as rows of the screen. Only the text near the caret is ever laid out."""

from bisect import bisect_right

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from generalist.render import Line
from generalist.tui._composer.draft import Draft

_CARET = Style(reverse=True)
# Inside a longer line, wrapping starts afresh at a multiple of this many characters.
_STRIDE = 2_048


class Rows:
    """`spans` holds the offsets of each row, and the caret is in `spans[caret_row]`."""

    def __init__(self, draft: Draft, width: int, height: int) -> None:
        self._draft = draft
        reach = (width + 1) * height
        near = max(draft.caret - reach, 0)
        start = near - (near - draft.text.rfind("\n", 0, near) - 1) % _STRIDE
        self.spans = self._wrap(start, min(draft.caret + reach, len(draft.text)), width)
        self.caret_row = self.row_of(draft.caret)

    @property
    def caret_column(self) -> int:
        return sum(map(self._cells, range(self.spans[self.caret_row].start, self._draft.caret)))

    def row_of(self, place: int) -> int:
        return max(bisect_right(self.spans, place, key=lambda span: span.start) - 1, 0)

    def place_in(self, row: int) -> int:
        """The place in another row that is above or below the caret."""
        room = self.caret_column
        for place in self.spans[row][:-1]:
            room -= self._cells(place)
            if room < 0:
                return place
        return self.spans[row][-1]

    def line(self, row: int, label: Style) -> Line:
        draft = self._draft
        line = []
        caret = range(draft.caret, max(draft.right(), draft.caret + 1))
        for place in self.spans[row]:
            character = draft.text[place : place + 1] or " "
            style = _CARET if place in caret else label if draft.label(character) else None
            line.append(Segment(draft.shown(character), style))
        return list(Segment.simplify(line))

    def _cells(self, place: int) -> int:
        shown = self._draft.shown(self._draft.text[place])
        return len(shown) if shown.isascii() else cell_len(shown)

    def _wrap(self, start: int, end: int, width: int) -> list[range]:
        """Break after spaces. The last row has one more place, for the caret at the end."""
        text = self._draft.text
        spans = []
        used = 0
        word = start
        word_cells = 0
        for place in range(start, end):
            cells = self._cells(place)
            while used + cells > width + (text[place] in " \n") and place > start:
                stop, used = (word, word_cells) if word > start else (place, 0)
                spans.append(range(start, stop))
                start = stop
            used = used + cells
            word_cells = word_cells + cells
            if text[place] in " \n" or cells == 2:
                word = place + 1
                word_cells = 0
            if text[place] == "\n":
                spans.append(range(start, word))
                start = word
                used = 0
        if used > width:
            spans.append(range(start, end))
            start = end
        return [*spans, range(start, end + 1)]
