"""The user's own search of the project, with the tools that the model has."""

import asyncio
import heapq
import re
import time
from collections.abc import Mapping, Sequence

from generalist.core._errors import CommandError, ToolError
from generalist.core._gate.gated_call import GatedCall
from generalist.core._lazy import lazy_regex
from generalist.core._loop.agent import Agent
from generalist.core._messages import JsonObject, ToolCall
from generalist.core._protocol.intents import FileMatch
from generalist.core._text.names import fold_look_alikes
from generalist.core._tools.tool import Tool

_MOST = 100
_LONGEST_QUERY = 200
_FRESH_SECONDS = 10
_HIT = lazy_regex(r"^(.+?):(\d+):(.*)$", re.MULTILINE)


class FileSearch:
    """Both searches respect .gitignore, take the query as plain text, and raise `CommandError`."""

    def __init__(self, agent: Agent, tools: Mapping[str, Tool]) -> None:
        self._agent = agent
        self._tools = tools
        self._listing: asyncio.Task[object] | None = None
        self._listed_at = 0.0

    async def by_name(self, query: str) -> Sequence[FileMatch]:
        """The best files whose paths hold the query's letters in order. Fit for each keystroke."""
        if not self._listing or (self._listing.done() and self._is_stale):
            self._listing = asyncio.create_task(self._list())
        paths = await asyncio.shield(self._listing)
        return await asyncio.to_thread(
            _best, paths, "".join(fold_look_alikes(query[:_LONGEST_QUERY]).split())
        )

    async def by_content(self, query: str) -> Sequence[FileMatch]:
        """The first lines that hold the query, in any case. It reads every file."""
        if not query.strip():
            return ()
        found = await self._call("grep", {"pattern": f"(?i){re.escape(query[:_LONGEST_QUERY])}"})
        hits = _HIT.findall(self._agent.gate.redactor().mask(str(found)))
        return [FileMatch(path, int(line), text.strip()) for path, line, text in hits[:_MOST]]

    @property
    def _is_stale(self) -> bool:
        return time.monotonic() - self._listed_at > _FRESH_SECONDS

    async def _list(self) -> object:
        try:
            return await self._call("glob", {"pattern": "**/*"})
        finally:
            self._listed_at = time.monotonic()

    async def _call(self, name: str, arguments: JsonObject) -> object:
        if name not in self._tools:
            raise CommandError("This session cannot search files.")
        gate = self._agent.gate.without_questions()
        call = ToolCall("search", name, arguments)
        try:
            return await GatedCall(gate, call, lambda event: None).run_for_value(self._tools[name])
        except ToolError as error:
            raise CommandError(str(error)) from None


def _best(paths: object, query: str) -> list[FileMatch]:
    in_order = re.compile("".join(f"[^{c}]*+{c}" for c in map(re.escape, query)))

    def rank(path: str) -> tuple[bool, bool, int, str]:
        lower = fold_look_alikes(path)
        return query not in lower.rpartition("/")[2], query not in lower, len(path), lower

    listed = paths if isinstance(paths, list) else []
    files = (p for p in listed if not p.endswith("/") and in_order.match(fold_look_alikes(p)))
    return [FileMatch(path) for path in heapq.nsmallest(_MOST, files, key=rank)]
