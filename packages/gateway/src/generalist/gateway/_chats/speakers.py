"""Whose prompt or command a chat's session is working on. Its questions are for that person."""

import hashlib
import json

from generalist import core
from generalist.core import Event

_MOST_PENDING = 200


class Speakers:
    def __init__(self, stored: str | None = None) -> None:
        self.current: str
        self._pending: list[list[str]]
        """The digest and the sender of each message that the session has yet to take up."""
        self.current, self._pending = json.loads(stored) if stored else ("", [])
        self._is_in_turn = False
        self._awaits_prompt = False

    def __str__(self) -> str:
        return json.dumps([self.current, self._pending])

    def expect(self, text: str, sender: str, *, is_next: bool) -> None:
        self._pending = [*self._pending[-_MOST_PENDING:], [_digest(text), sender]]
        self.current = sender if is_next else self.current

    def forget(self, sender: str | None) -> None:
        """Stop expecting this sender's messages, or with `None`, anybody's."""
        self._pending = [each for each in self._pending if sender not in (None, each[1])]

    def expects(self, text: str) -> bool:
        return any(each[0] == _digest(text) for each in self._pending)

    def observe(self, event: Event) -> bool:
        """Somebody who steers a turn, or runs a command beside it, does not take it over.

        Returns whether there is a change to store.
        """
        match event:
            case core.TurnStarted():
                self._is_in_turn = True
                self._awaits_prompt = True
            case core.TurnEnded():
                self._is_in_turn = False
            case core.RequestStarted():
                self._awaits_prompt = False
            case core.PromptCommitted(core.UserMessage(text, "user")):
                leads = self._awaits_prompt
                self._awaits_prompt = False
                return self._credit(text, leads=leads)
            case core.CommandStarted(text):
                return self._credit(text, leads=not self._is_in_turn)
        return False

    def _credit(self, text: str, *, leads: bool) -> bool:
        digest = _digest(text)
        if found := next((each for each in self._pending if each[0] == digest), None):
            self._pending.remove(found)
            self.current = found[1] if leads else self.current
        return bool(found)


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode()).hexdigest()[:16]
