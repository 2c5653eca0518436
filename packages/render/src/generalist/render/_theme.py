"""The few colours that everything is drawn in."""

from dataclasses import dataclass

from rich.style import Style


@dataclass(frozen=True, slots=True)
class Theme:
    """A style for each role. Prose keeps the terminal's own colour, and nothing has a background.

    `accent` marks prompts, headings and inline code. `muted` is for gutters, counts and comments.
    """

    accent: Style
    muted: Style
    success: Style
    warning: Style
    error: Style
    keyword: Style
    string: Style
    number: Style
    function: Style


def _theme(*styles: str) -> Theme:
    return Theme(*map(Style.parse, styles))


DARK = _theme(
    "#7fb4e8",
    "#8a919e",
    "#8fc98a",
    "#e2bd74",
    "#ee8585",
    "#c4a0e8",
    "#a3c78f",
    "#e0a878",
    "#7fb4e8",
)
LIGHT = _theme(
    "#1c62b0",
    "#687080",
    "#22763a",
    "#8f6200",
    "#c02f35",
    "#8040b8",
    "#3a7028",
    "#a04f10",
    "#1c62b0",
)
# No black, white, blue or bright colour: each is unreadable on some common background.
ANSI = _theme("cyan", "dim", "green", "yellow", "red", "magenta", "green", "cyan", "bold")
MONO = _theme("bold", "dim", "none", "bold", "bold", "bold", "none", "none", "none")
