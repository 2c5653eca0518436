"""The host of an extension that a subcommand uses, outside any session."""

from collections.abc import Callable, Sequence

from generalist.core import Event, Notice


class Unattended:
    """It passes notices on, and has nobody to put questions to."""

    conversation_id = ""

    def __init__(self, tell: Callable[[Notice], None]) -> None:
        self._tell = tell

    def emit(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._tell(event)

    def tools_changed(self) -> None:
        """They are read once, at the end."""

    async def ask(self, question: str, choices: Sequence[str] = ()) -> str | None:
        return None

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        return None

    async def confirm(self, question: str, action: str) -> bool:
        return False

    async def ask_secret(self, question: str) -> str | None:
        return None
