"""The rows at the bottom that are drawn again and again."""

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.layout import (
    BufferControl,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.layout.processors import (
    HighlightIncrementalSearchProcessor,
    HighlightSelectionProcessor,
    Processor,
    TabsProcessor,
    Transformation,
    TransformationInput,
)
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar
from rich.segment import Segment

from generalist.render import Line, Theme
from generalist.render._internal import BOLD, POINTER, terminal_size, unmarked
from generalist.repl import _terminal as _terminal
from generalist.repl._live.devices import fragments, style_name

STYLE = Style.from_dict({"incsearch.current": "reverse", "selected": "reverse"})


class _ShowPastedCharacters(Processor):
    """Draws the real character in place of each stand-in that marks a paste."""

    def apply_transformation(self, transformation_input: TransformationInput) -> Transformation:
        pieces = transformation_input.fragments
        return Transformation([(piece[0], unmarked(piece[1])) for piece in pieces])


class LiveRegion:
    """The layout of the rows that are redrawn: the prompt, with lines `above` and `below`."""

    def __init__(self, buffer: Buffer, theme: Theme) -> None:
        self.above: list[Line] = []
        self.below: list[Line] = []
        self._width = 0
        self._pointer = style_name(theme.accent + BOLD)
        label: StyleAndTextTuples = [(style_name(theme.muted), "  search: ")]
        search = SearchToolbar(
            forward_search_prompt=label, backward_search_prompt=label, ignore_case=True
        )
        control = BufferControl(
            buffer,
            input_processors=[
                _ShowPastedCharacters(),
                HighlightIncrementalSearchProcessor(),
                HighlightSelectionProcessor(),
                TabsProcessor(char1=" ", char2=" "),
            ],
            include_default_input_processors=False,
            search_buffer_control=search.control,
            preview_search=True,
        )
        self._prompt = Window(
            control,
            height=lambda: Dimension(min=1, max=max(terminal_size().lines // 3, 1)),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=self._prefix,
        )
        above = Window(
            FormattedTextControl(lambda: fragments(self.above)), height=lambda: len(self.above)
        )
        below = Window(
            FormattedTextControl(lambda: fragments(self.below)), height=lambda: len(self.below)
        )
        rows = HSplit([above, self._prompt, search, below], Window(), align=VerticalAlign.TOP)
        self.layout = Layout(rows, self._prompt)

    def resize(self, width: int) -> int:
        """Take a width. Returns how many rows the terminal has added by wrapping what was drawn."""
        narrower = width < self._width
        self._width = width
        if not (narrower and _terminal.rewraps()):
            return 0
        return sum(max(Segment.get_line_length(line) - 1, 0) // width for line in self.above)

    def room(self) -> int:
        """How many rows are left for `above`. A row that scrolled away could not be redrawn."""
        width, height = terminal_size()
        prompt = self._prompt.preferred_height(width, height).preferred
        search = 1 if self.layout.is_searching else 0
        return max(height - prompt - search - len(self.below), 0)

    def _prefix(self, line: int, wraps: int) -> StyleAndTextTuples:
        return [("", "  ")] if line or wraps else [(self._pointer, POINTER)]
