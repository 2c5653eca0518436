"""A plain tool and a script that calls it. Each runs until the schedule lets it finish."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from generalist.conformance._runtime.record import Fact, Ran
from generalist.core import ToolContext, ToolError, ToolSpec
from generalist.core._internal import JsonObject


class HeldTool:
    """With an `inner` tool it is a script, which calls that first and swallows its errors."""

    def __init__(
        self, name: str, note: Callable[[Fact], None], inner: "HeldTool | None" = None
    ) -> None:
        self.spec: ToolSpec = ToolSpec(name, name, {}, bridges=(inner.spec,) if inner else ())
        self._note = note
        self._inner = inner
        self._ending: asyncio.Future[bool] | None = None

    def finish(self, succeeds: bool) -> bool:
        """End the running call. Returns whether there was one."""
        if not self._ending or self._ending.done():
            return False
        self._ending.set_result(succeeds)
        return True

    def validate(self, arguments: JsonObject) -> None:
        if "id" not in arguments:
            raise ToolError("Give the call's id.")

    async def run(self, arguments: JsonObject, context: ToolContext) -> object:
        self._note(Ran(arguments["id"], self.spec.name))
        if self._inner:
            with suppress(ToolError):
                await context.call(self._inner, {"id": f"{arguments['id']}.1"})
        self._ending = asyncio.get_running_loop().create_future()
        if not await self._ending:
            raise ToolError("It failed.")
        return "It worked."
