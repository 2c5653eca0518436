"""Finding the first fenced call in text that is still arriving."""

import re
from collections.abc import Callable, Collection

_OPENING = re.compile(r"( *)(`{3,}|~{3,})[ \t]*([^`\s]*)[^`]*")
_COULD_OPEN = re.compile(r" *(`{0,2}|~{0,2}|(?:`{3}|~{3}).*)")
_PYTHON_NAMES = {"py", "python", "python3", "ipython"}
_PYTHON_TOKEN = re.compile(r"""\\.|#|\"\"\"|'''|["']""")
_LONGEST_OPENING = 200


class FenceReader:
    """Splits a reply into prose and the body of its first block that is named after a tool.

    `tool` is set when that block opens and `closed` when it ends. Later text is ignored. A block
    of Python that `is_example`, going by its code, becomes prose again when it ends.
    """

    def __init__(self, tools: Collection[str], is_example: Callable[[str], bool]) -> None:
        self._is_example = is_example
        self._written: list[str] = []
        self.tool: str | None = None
        self.closed = False
        self._tools = tools
        self._line: list[str] = []
        self._line_is_prose = False
        self._fence = ""
        self._string_quote = ""
        self._indent = 0
        self._body: list[str] = []

    @property
    def body(self) -> str:
        return "\n".join(self._body)

    def feed(self, text: str) -> str:
        """Take more of the reply, and return the part that is now known to be prose."""
        *whole_lines, rest = text.split("\n")
        prose = [self._extend(line) + self._end_line("\n") for line in whole_lines]
        return "".join([*prose, self._extend(rest)])

    def finish(self) -> str:
        """The reply has ended. Returns any prose that was held back."""
        return self._end_line("")

    def _extend(self, piece: str) -> str:
        if self.closed:
            return ""
        if self._line_is_prose:
            return piece
        self._line.append(piece)
        if self.tool or _could_be_fence(line := "".join(self._line)):
            return ""
        self._line = []
        self._line_is_prose = True
        return line

    def _end_line(self, ending: str) -> str:
        line = "".join(self._line)
        is_prose = self._line_is_prose
        self._line = []
        self._line_is_prose = False
        if self.closed:
            return ""
        if self.tool:
            self._written.append(line + ending)
            self._take_body_line(line.removesuffix("\r"))
            is_example = self.closed and self.tool == "python" and self._is_example(self.body)
            return self._give_back_block() if is_example else ""
        if not is_prose:
            self._follow_fences(line)
        self._written = [line + ending]
        return "" if self.tool else line + ending

    def _give_back_block(self) -> str:
        self.tool = None
        self.closed = False
        self._fence = ""
        self._body = []
        return "".join(self._written)

    def _follow_fences(self, line: str) -> None:
        if self._fence:
            self._fence = "" if self._closes(line) else self._fence
        elif opening := _OPENING.fullmatch(line):
            self._indent = len(opening[1])
            self._fence = opening[2]
            name = "python" if opening[3].lower() in _PYTHON_NAMES else opening[3]
            self.tool = name if name in self._tools else None

    def _take_body_line(self, line: str) -> None:
        # A script that writes Markdown has fences inside its strings.
        if self._closes(line) and not self._string_quote:
            self.closed = True
            return
        indent = min(self._indent, len(line) - len(line.lstrip(" ")))
        self._body.append(line[indent:])
        self._string_quote = _open_string_after(line, self._string_quote)

    def _closes(self, line: str) -> bool:
        mark = line.strip()
        return mark.startswith(self._fence) and not mark.strip(self._fence[0])


def _could_be_fence(line: str) -> bool:
    return len(line) <= _LONGEST_OPENING and _COULD_OPEN.fullmatch(line) is not None


def _open_string_after(line: str, quote: str) -> str:
    """The triple quote that is still open at the end of a line of Python, if any."""
    for token in _PYTHON_TOKEN.findall(line):
        if quote:
            quote = "" if token.startswith(quote) else quote
        elif token == "#":
            break
        elif token[0] != "\\":
            quote = token
    return quote if len(quote) == 3 else ""
