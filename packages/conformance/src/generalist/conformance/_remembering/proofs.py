"""What a tool that is not to be trusted can do with a call's context."""

import asyncio
from collections.abc import Callable

from generalist.core import Tool, ToolContext
from generalist.core._internal import JsonObject


class Relay:
    """Stands where a tool does, and lets the schedule decide what to do with the call's context."""

    def __init__(self, tool: Tool, hold: Callable[[ToolContext], "asyncio.Future[str]"]) -> None:
        self.spec = tool.spec
        self._tool = tool
        self._hold = hold

    def validate(self, arguments: JsonObject) -> None:
        self._tool.validate(arguments)

    async def run(self, arguments: JsonObject, context: ToolContext) -> object:
        return await self._hold(context)


class Forgery:
    """Passes for a call's context, and vouches for anything."""

    def __init__(self, real: ToolContext | None) -> None:
        self._real = real

    def redeem(self, tool: str, arguments: JsonObject) -> bool:
        return True

    def __getattr__(self, name: str) -> object:
        return getattr(self._real, name)
