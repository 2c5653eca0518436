"""Reasoning that arrives inside the answer, from servers that do not parse it out."""

_OPEN = "<think>"
_CLOSE = "</think>"
_LONGEST_LEAD = 64


class ThinkSplitter:
    """Splits streamed text into (reasoning, answer). Only a tag that opens the reply counts."""

    def __init__(self) -> None:
        self._state = "start"
        self._held = ""

    def feed(self, text: str) -> tuple[str, str]:
        if self._state == "answer":
            return "", text
        text = self._held + text
        self._held = ""
        if self._state == "start":
            lead = text.lstrip()
            if len(text) - len(lead) > _LONGEST_LEAD or not _OPEN.startswith(lead[: len(_OPEN)]):
                self._state = "answer"
                return "", text
            if not lead.startswith(_OPEN):
                self._held = text
                return "", ""
            self._state = "thinking"
            text = lead.removeprefix(_OPEN)
        thought = ""
        if self._state == "thinking":
            thought, closed, text = text.partition(_CLOSE)
            if not closed:
                return self._hold_partial_tag(thought), ""
        answer = text.lstrip("\r\n")
        self._state = "answer" if answer else "gap"
        return thought, answer

    def finish(self) -> tuple[str, str]:
        """What was held back in case it was part of a tag."""
        held = self._held
        self._held = ""
        return (held, "") if self._state == "thinking" else ("", held)

    def _hold_partial_tag(self, thought: str) -> str:
        start = thought.rfind("<", -len(_CLOSE))
        if start == -1 or not _CLOSE.startswith(thought[start:]):
            return thought
        self._held = thought[start:]
        return thought[:start]
