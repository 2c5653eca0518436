"""Commands about the screen, which each front end shows in its own way."""

from generalist.core._commands.command import Answer, Command
from generalist.core._errors import CommandError
from generalist.core._protocol.events import Option, TableShown, ViewRequested
from generalist.core._session.controls import Controls
from generalist.core._text.display import one_line

_THINKING = {
    "full": "Keep all reasoning in the transcript",
    "current": "Show it until your next prompt",
    "off": "Leave it out",
}


async def _hotkeys(controls: Controls, _: str) -> Answer:
    return ViewRequested("keys")


async def _thinking_display(controls: Controls, mode: str) -> Answer:
    options = (Option(name, f"{name}: {meaning}") for name, meaning in _THINKING.items())
    chosen = mode.lower() or await controls.ask.choose("Reasoning", options)
    if chosen and chosen not in _THINKING:
        raise CommandError("Usage: /thinking-display full, current or off")
    return ViewRequested("thinking", chosen) if chosen else None


async def _modes(controls: Controls) -> list[tuple[str, str]]:
    return list(_THINKING.items())


async def _search(controls: Controls, query: str) -> Answer:
    if not query:
        return ViewRequested("files")
    names = [m for m in await controls.files.by_name(query) if query.lower() in m.path.lower()]
    rows = tuple(
        (f"{match.path}:{match.line}" if match.line else match.path, one_line(match.text, 160))
        for match in (*names[:20], *await controls.files.by_content(query))
    )
    return (
        TableShown("Files", ("Where", "Text"), rows) if rows else "Nothing in the project matches."
    )


COMMANDS = (
    Command("/search [QUERY]", "Find files and lines in the project", _search, immediate=True),
    Command(
        "/thinking-display [MODE]",
        "Show reasoning: full, current or off",
        _thinking_display,
        immediate=True,
        suggest=_modes,
    ),
    Command("/hotkeys", "List the keys", _hotkeys, immediate=True),
)
