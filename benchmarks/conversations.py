"""Made-up conversations of a realistic size, the same on every run."""

import random
from itertools import accumulate

from generalist.core import AssistantMessage, Text, ToolCall, ToolResult, Usage, UserMessage
from generalist.core._internal import Entry

VOCABULARY = 20_000
LETTERS = "eeettaaooiinnsshrdlcumwfgypbvk"


class Writer:
    def __init__(self) -> None:
        self._random = random.Random(0)
        self.words = [self._word() for _ in range(VOCABULARY)]
        """The most common first."""
        self._weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))

    def turn(self) -> list[Entry]:
        answer = AssistantMessage((Text(self._text(100)),), usage=Usage(1000, 200))
        return [UserMessage(self._text(30)), *self.round(), *self.round(), answer]

    def round(self) -> list[Entry]:
        call = ToolCall(
            f"call_{self._random.getrandbits(96):x}", "python", {"code": self._text(50)}
        )
        reply = AssistantMessage((Text(self._text(15)), call), usage=Usage(1000, 100))
        return [reply, ToolResult(call.id, self._text(230))]

    def _word(self) -> str:
        return "".join(self._random.choices(LETTERS, k=self._random.randint(2, 10)))

    def _text(self, length: int) -> str:
        words = self._random.choices(self.words, cum_weights=self._weights, k=length)
        return "\n".join(" ".join(words[at : at + 12]) for at in range(0, length, 12))
