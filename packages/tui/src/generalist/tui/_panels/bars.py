"""The header and the footer."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rich.cells import cell_len
from rich.segment import Segment

from generalist.core import Status
from generalist.core._internal import one_line
from generalist.render import Line, Theme
from generalist.tui._panels.panel import BOLD, dotted, rule, spread

_ROOMY = 100
_NEARLY_FULL = 75


def header(status: Status, width: int, theme: Theme) -> list[Line]:
    roomy = width >= _ROOMY
    count = status.tool_count
    model = [Segment(one_line(status.model, width), BOLD)]
    model += [Segment(one_line(status.provider, width), theme.muted)]
    surface = "code mode / {} bridge" if status.code_mode else "direct / {} tool"
    percent = round(100 * status.context_tokens / max(status.context_window, 1))
    tokens = f" ({_short(status.context_tokens)} of {_short(status.context_window)})" * roomy
    facts = [
        Segment(surface.format(count) + "s" * (count != 1), theme.muted),
        Segment(
            f"{percent}% context{tokens}", theme.warning if percent >= _NEARLY_FULL else theme.muted
        ),
    ]
    lines = [spread(dotted(model, theme), dotted(facts, theme), width)]
    if status.goal:
        goal = [Segment("Goal ", theme.accent), Segment(one_line(status.goal, width))]
        lines.append(spread(goal, [Segment("paused", theme.warning)] * status.goal_paused, width))
    return lines


def footer(
    status: Status, branch: str, hints: Sequence[tuple[str, str]], width: int, theme: Theme
) -> list[Line]:
    """The `hints` are keys and what they do, most useful first. Those that fit are shown."""
    rest = [
        Segment(one_line(branch, max(width // 5, 2)), theme.muted),
        Segment(status.policy, theme.warning if status.policy == "yolo" else theme.muted),
    ]
    place = dotted([Segment(_folder(status.cwd, width // 5), theme.muted), *rest], theme)
    room = width - Segment.get_line_length(place)
    keys: Line = []
    for key, effect in hints:
        room -= cell_len(f"  {key} {effect}")
        if room >= 0:
            keys += [Segment(f"{'  ' * bool(keys)}{key}"), Segment(f" {effect}", theme.muted)]
    return [[rule(width, theme)], spread(place, keys, width)]


def _folder(path: Path, width: int) -> str:
    text = str(path)
    with suppress(ValueError, RuntimeError):  # it is outside the home, or there is none
        text = str("~" / path.relative_to(Path.home()))
    return one_line(text if cell_len(text) <= width else f"…/{path.name}", max(width, 2))


def _short(tokens: int) -> str:
    if tokens >= 1_000_000:
        return f"{tokens / 1_000_000:.3g}M"
    return f"{tokens / 1_000:.{tokens < 10_000:d}f}k"
