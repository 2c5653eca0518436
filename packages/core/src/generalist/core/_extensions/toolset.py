"""All the tools of a program: its own and those of its extensions, less what is disabled."""

import asyncio
import fnmatch
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches

from generalist.core._extensions.extension import Extension
from generalist.core._gate.permissions import Policy
from generalist.core._messages import ToolCall
from generalist.core._tools.tool import Tool


class Toolset:
    """`disabled` holds names, families or globs. `offer` makes what the model sees of the rest."""

    def __init__(
        self,
        tools: Iterable[Tool] = (),
        extensions: Iterable[Extension] = (),
        *,
        disabled: Iterable[str] = (),
        offer: Callable[[Sequence[Tool]], Sequence[Tool]] = tuple,
    ) -> None:
        self.extensions = list(extensions)
        self._own = tuple(tools)
        self.offer = offer
        self._disabled = [pattern.strip().lower().removeprefix("tools.") for pattern in disabled]

    def enabled(self) -> list[Tool]:
        return [tool for tool in self._all() if not self._is_disabled(tool)]

    def offered(self) -> tuple[Tool, ...]:
        return tuple(self.offer(self.enabled()))

    def unavailable(self) -> dict[str, str]:
        """What each of the others lacks."""
        lacking = {n: why for each in self.extensions for n, why in each.unavailable().items()}
        disabled = (tool.spec.name for tool in self._all() if self._is_disabled(tool))
        return lacking | dict.fromkeys(disabled, "It is in [tools] disabled.")

    def typos(self) -> list[str]:
        """A warning for each disabled name that is nearly, but not quite, that of a tool."""
        if not self._disabled:
            return []
        known = {name.lower() for t in self._all() for name in (t.spec.name, t.spec.family)}
        known |= self.unavailable().keys()
        return [
            f"[tools] disabled has {pattern!r}, which is no tool. Did you mean {near[0]}?"
            for pattern in self._disabled
            if not fnmatch.filter(known, pattern)
            and (near := get_close_matches(pattern, known, 1, 0.8))
        ]

    async def change_policy(self, policy: Policy) -> None:
        for extension in self.extensions:
            await extension.change_policy(policy)

    def shape(self, call: ToolCall, text: str) -> str:
        """A result as the extensions would have it. One that fails changes nothing."""
        for extension in self.extensions:
            with suppress(Exception):
                text = extension.shape(call, text)
        return text

    async def aclose(self) -> None:
        closings = (extension.aclose() for extension in self.extensions)
        for outcome in await asyncio.gather(*closings, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    def _all(self) -> list[Tool]:
        """Of two with one name, the first: a server cannot take the place of our own."""
        named: dict[str, Tool] = {}
        for tool in (*self._own, *(tool for each in self.extensions for tool in each.tools())):
            named.setdefault(tool.spec.name, tool)
        return list(named.values())

    def _is_disabled(self, tool: Tool) -> bool:
        names = filter(None, (tool.spec.name.lower(), tool.spec.family.lower()))
        return any(
            fnmatch.fnmatchcase(name, pattern) for name in names for pattern in self._disabled
        )
