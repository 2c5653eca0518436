"""Whose prompt or command a chat's session is working on. Its questions are for that person."""

from generalist import core
from generalist.core import Event

_MOST_PENDING = 1_000


class Speakers:
    def __init__(self, current: str) -> None:
        self.current = current
        self._pending: list[tuple[str, str]] = []
        self._is_in_turn = self._awaits_prompt = False

    def expect(self, text: str, sender: str) -> None:
        self._pending = [*self._pending[-_MOST_PENDING:], (text.strip(), sender)]

    def observe(self, event: Event) -> None:
        """Somebody who steers a turn, or runs a command beside it, does not take it over."""
        match event:
            case core.TurnStarted():
                self._is_in_turn = self._awaits_prompt = True
            case core.TurnEnded():
                self._is_in_turn = False
            case core.RequestStarted():
                self._awaits_prompt = False
            case core.PromptCommitted(core.UserMessage(text, "user")):
                self._credit(text, leads=self._awaits_prompt)
                self._awaits_prompt = False
            case core.CommandStarted(text):
                self._credit(text, leads=not self._is_in_turn)

    def _credit(self, text: str, *, leads: bool) -> None:
        if found := next((each for each in self._pending if each[0] == text.strip()), None):
            self._pending.remove(found)
            self.current = found[1] if leads else self.current
