"""An example extension: the tool `count_words`, and the command `/words`."""

from collections.abc import Sequence

from generalist.core import Extension, Message, SlashCommand, Tool, TurnEnded, tool


def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


class WordCount(Extension):
    def __init__(self) -> None:
        self._answered = 0

    def tools(self) -> Sequence[Tool]:
        return [tool(count_words, harmless=True)]

    def commands(self) -> Sequence[SlashCommand]:
        return [SlashCommand("/words", "Count the words of the answers so far", self._report)]

    async def turn_ended(self, end: TurnEnded, messages: Sequence[Message]) -> None:
        self._answered += count_words(end.answer)

    async def _report(self, argument: str) -> str:
        return f"Words in the answers so far: {self._answered}"
