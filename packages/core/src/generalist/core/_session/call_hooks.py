"""The session's part in each call that passes its agent's gate."""

from contextlib import AbstractAsyncContextManager

from generalist.core._extensions.lifecycle import Lifecycle
from generalist.core._extensions.toolset import Toolset
from generalist.core._gate.hooks import CallHooks
from generalist.core._loop.agent import Agent
from generalist.core._messages import ToolCall, ToolResult
from generalist.core._session.snapshots import Snapshots
from generalist.core._tools.tool import ToolSpec


class SessionHooks(CallHooks):
    """Lets extensions veto, shape and follow each call, and records changes to files for undo."""

    def __init__(
        self, agent: Agent, toolset: Toolset, lifecycle: Lifecycle, snapshots: Snapshots
    ) -> None:
        self._agent = agent
        self._toolset = toolset
        self._lifecycle = lifecycle
        self._snapshots = snapshots

    def conversation_id(self) -> str:
        # A journal has its id before anything is stored, as when a `!command` comes first.
        journal = self._agent.conversation.journal
        return journal.id if journal else ""

    async def before_tool(self, call: ToolCall) -> str:
        return await self._lifecycle.before_tool(call)

    def around_change(self, spec: ToolSpec, call: ToolCall) -> AbstractAsyncContextManager[None]:
        return self._snapshots.around_call(spec, call)

    def shape(self, call: ToolCall, text: str) -> str:
        return self._toolset.shape(call, text)

    async def after_tool(self, call: ToolCall, result: ToolResult) -> None:
        await self._lifecycle.after_tool(call, result)
