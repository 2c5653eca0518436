"""Fitting the reasoning effort that the user chose to the levels that a model has."""

import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import get_args

from generalist.core import Notice, Request
from generalist.core._internal import Effort, StreamItem, lazy_regex
from generalist.providers._http.failures import EffortRefused

_LEVELS: tuple[Effort, ...] = get_args(Effort)
# The levels of well-known models, by how their names start. This only spares a refused request,
# except on Kimi and DeepSeek, which do not say what they take. A router's names start with the
# maker's, and are left to the router.
_KNOWN = {
    r"gpt-6(\.\d+)?-astra|gpt-6\.[12]-sol": "low medium high xhigh max",
    r"gpt-6\.1-terra|gpt-6-luna": "none low medium high xhigh max",
    r"(openai/)?gpt-oss": "low medium high",
    r"gemini-(3\.[78]-flash|3\.1-pro|4-argon)": "low medium high",
    r"mistral-(medium|small)-(latest|26)": "none high",
    r"mistral-large-(latest|4)": "low medium high",
    r"deepseek-v4-pro": "none high max",
    r"deepseek-flash": "none low high max",
    r"kimi-k3[\w.-]*$": "low high max",
}
_LIST_OF_LEVELS = lazy_regex(
    r"(?:(?:supported|allowed|valid) (?:values|types|levels)|must be|should be)(.*)", re.DOTALL
)


class EffortFitter:
    """Sends the nearest level that a model takes, and says so once if that is another.

    What a server's refusals show of the levels is kept for the life of this object.
    """

    def __init__(self, model: str) -> None:
        self._model = model
        known = (levels for name, levels in _KNOWN.items() if re.match(name, model, re.IGNORECASE))
        self._levels = set(next(known, "").split() or _LEVELS)
        self._announced: set[tuple[Effort, Effort | None]] = set()

    async def stream(
        self, request: Request, send: Callable[[Request], AsyncGenerator[StreamItem, None]]
    ) -> AsyncGenerator[StreamItem, None]:
        while True:
            level = self._nearest(request.effort)
            begun = False
            try:
                async with aclosing(send(replace(request, effort=level))) as items:
                    async for item in items:
                        # Only a level that the server has taken is announced.
                        if not begun and not isinstance(item, Notice):
                            begun = True
                            if notice := self._notice(request.effort, level):
                                yield notice
                        yield item
                return
            except EffortRefused as refusal:
                if begun or level is None:
                    raise
                self._learn(level, str(refusal))

    def _nearest(self, effort: Effort | None) -> Effort | None:
        """The lowest level that is at least this one, or else the highest that reasons at all."""
        if effort is None:
            return None
        place = _LEVELS.index(effort)
        candidates = (*_LEVELS[place:], *reversed(_LEVELS[1:place]))
        return next((level for level in candidates if level in self._levels), None)

    def _learn(self, refused: Effort, error_text: str) -> None:
        """Take at least the refused level away, so that the next request differs."""
        # A name such as "mistral-medium" must not be read as a level.
        whole_name = rf"(?<![\w-]){re.escape(self._model.lower())}(?![\w-])"
        words = re.sub(whole_name, "", error_text.lower())
        listing = _LIST_OF_LEVELS.search(words)
        if listing and (listed := _levels_in(listing[1])):
            # A server may list what its API takes, and only then what the model does.
            self._levels &= listed
        elif refused != "none" and refused not in _levels_in(words):
            # The fault is not in the level, so the model has no such setting.
            self._levels.clear()
        self._levels.discard(refused)

    def _notice(self, effort: Effort | None, level: Effort | None) -> Notice | None:
        if effort is None or level == effort or (effort, level) in self._announced:
            return None
        self._announced.add((effort, level))
        instead = level or "its default"
        text = f"{self._model} cannot take effort {effort} here, and uses {instead}."
        return Notice(text, "warning")


def _levels_in(words: str) -> set[str]:
    return set(re.findall(r"\w+", words)) & set(_LEVELS)
