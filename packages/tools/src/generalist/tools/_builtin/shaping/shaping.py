"""When a result is shaped, how it is got back, and what that has saved."""

import asyncio
import re
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from generalist.core import (
    Event,
    Extension,
    SlashCommand,
    TableShown,
    Tool,
    ToolCall,
    ToolError,
    tool,
)
from generalist.tools._builtin.shaping.evidence import Evidence, key_of
from generalist.tools._builtin.shaping.settings import CompressionSettings, methods_on
from generalist.tools._surroundings import Surroundings

_RECALL = "evidence_recall"
_KEY_IN_FOOTER = re.compile(rf'Original: {_RECALL}\("([0-9a-f]+)"\)')
_LARGEST = 200_000
# A smaller saving does not pay for the chance that the model has to ask for the original.
_LEAST_SAVING = 0.05
_RECALLS_REMEMBERED = 16
_PROBE = 200


class Shaping(Extension):
    """Shortens results as `settings` allow, and offers `evidence_recall` while any of it is on."""

    def __init__(
        self, surroundings: Surroundings, settings: CompressionSettings | None = None
    ) -> None:
        self._settings = settings or CompressionSettings.model_construct()
        self._methods = methods_on(self._settings)
        self._evidence = Evidence(
            surroundings.scope / "evidence", self._settings.store_megabytes * 1_000_000
        )
        on = any(self._methods.values())
        recall = self._recall
        self._tools = [tool(recall, name=_RECALL, family="shaping", harmless=True)] if on else []
        self._recalled: deque[str] = deque(maxlen=_RECALLS_REMEMBERED)
        self._results = Counter[str]()
        self._before = Counter[str]()
        self._after = Counter[str]()
        self._recalls = 0
        self._pruner = ThreadPoolExecutor(1)
        self._pruning: Future[None] | None = None

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def commands(self) -> Sequence[SlashCommand]:
        summary = "Show what shaping tool results has saved"
        return [SlashCommand("/shaping", summary, self._report, immediate=True)]

    def shape(self, call: ToolCall, text: str) -> str:
        if not self._tools or len(text) > _LARGEST:
            return text
        data = text.encode(errors="surrogatepass")
        request = " ".join([call.name, *map(str, call.arguments.values())])
        if len(data) < self._settings.min_size or self._is_recalled(request, text):
            return text
        from generalist.tools._builtin.shaping.families import shorten

        family, short, methods = shorten(request, text, self._methods)
        footer = f'[Shaped ({", ".join(methods)}). Original: {_RECALL}("{key_of(data)}")]'
        short = short.removesuffix("\n") + f"\n{footer}"
        size = len(short.encode(errors="surrogatepass"))
        worth_it = size <= len(data) * (1 - _LEAST_SAVING) and len(short) < len(text)
        if not (worth_it and self._keep(data)):
            return text
        self._results[family] += 1
        self._before[family] += len(data)
        self._after[family] += size
        return short

    async def forget_conversation(self, conversation_id: str, outputs: Sequence[str]) -> str:
        keys = [key for output in outputs for key in _KEY_IN_FOOTER.findall(output)]
        count = await asyncio.to_thread(self._evidence.forget, conversation_id, keys)
        return f"the originals of its shaped results ({count:,})" if count else ""

    async def aclose(self) -> None:
        if self._pruning:
            await asyncio.wrap_future(self._pruning)

    def _keep(self, data: bytes) -> bool:
        try:
            self._evidence.keep(data, self.host.conversation_id if self.host else "")
        except OSError:
            return False
        if not self._pruning or self._pruning.running() or self._pruning.done():
            self._pruning = self._pruner.submit(self._evidence.prune)
        return True

    def _is_recalled(self, request: str, text: str) -> bool:
        """A script may print what an earlier script recalled, in part or among other things."""
        probe = _middle(text)
        return _RECALL in request or any(
            probe in old or (len(old) >= _PROBE and _middle(old) in text) for old in self._recalled
        )

    async def _recall(self, key: str, offset: int = 0, limit: int | None = None) -> str:
        """Get back the exact original of a shaped result, by the key in its last line.

        `offset` and `limit` count characters, for an original that is too long to show at once.
        """
        if offset < 0 or (limit is not None and limit < 1):
            raise ToolError("offset starts at 0, and limit at 1.")
        text = await asyncio.to_thread(self._evidence.recall, key.strip().lower())
        self._recalls += 1
        if text not in self._recalled:
            self._recalled.append(text)
        return text[offset:][:limit]

    async def _report(self, _: str) -> Event | str:
        if not self._tools:
            return "Shaping is off. To turn it on, set [compression] enabled = true in config.toml."
        rows = tuple(
            (
                family,
                ", ".join(methods) or "off",
                f"{self._results[family]:,}",
                _saving(self._before[family], self._after[family]),
            )
            for family, methods in self._methods.items()
        )
        total = _saving(self._before.total(), self._after.total())
        note = f"Saved since the start: {total}. Originals recalled: {self._recalls:,}."
        return TableShown("Shaping", ("Family", "Methods", "Results", "Saved"), rows, note)


def _middle(text: str) -> str:
    return text[max(len(text) - _PROBE, 0) // 2 :][:_PROBE]


def _saving(before: int, after: int) -> str:
    return f"{before - after:,} bytes ({1 - after / before:.0%})" if before else "nothing"
