"""Answering a client's requests from one session, which lasts as long as the connection."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from generalist.core import Decision, Event, Notice, PermissionRequest, Session
from generalist.core._internal import one_line
from generalist.gateway._mcp.errand import Errand
from generalist.gateway._mcp.listing import listed
from generalist.gateway._mcp.tasks import Tasks
from generalist.gateway._mcp.wire import private_streams
from generalist.gateway._sessions import Sessions

_EXPIRED = "That question is no longer open, and its call has ended. Make the call again."


async def serve(sessions: Sessions, cwd: Path, warn: Callable[[str], None]) -> None:
    def log(event: Event) -> None:
        if isinstance(event, Notice):
            warn(event.text)

    errands: list[Errand] = []
    with private_streams() as streams:
        opened = await sessions.open(cwd, extensions=[Tasks(sessions, cwd, errands, warn)])
        opened.session.subscribe(log)
        handlers = _Handlers(opened.session, errands)
        opened.agent.gate = opened.agent.gate.with_handler(handlers.permit)
        server: Server[Any] = Server(
            "generalist",
            version=version("generalist-gateway"),
            instructions=f"These tools work in {cwd}, and relative paths start there.",
            on_list_tools=handlers.list_tools,
            on_call_tool=handlers.call_tool,
        )
        async with opened.session, handlers.running(), stdio_server(*streams) as (read, write):
            await server.run(read, write, server.create_initialization_options())


class _Handlers:
    def __init__(self, session: Session, errands: list[Errand]) -> None:
        self._session = session
        self._errands = errands

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # Extensions start only once, so this must not be left to a request that may be cancelled.
        starting = asyncio.create_task(self._session.tools())
        try:
            yield
        finally:
            starting.cancel()
            for errand in self._errands:
                errand.stop()
            await asyncio.wait([starting, *(errand.task for errand in self._errands)])

    async def list_tools(
        self, context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed(await self._session.tools()))

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        name = params.name
        arguments = params.arguments or {}
        if ticket := params.request_state:
            errand = next((each for each in self._errands if each.ticket == ticket), None)
            if errand is None:
                raise MCPError(types.INVALID_PARAMS, _EXPIRED)
            errand.take_answer(context.session, params.input_responses)
        elif any(tool.name == name for tool in listed(await self._session.tools())):
            errand = Errand(context.session, lambda e: self._session.call(name, arguments, id=e.id))
            self._errands.append(errand)
            errand.task.add_done_callback(lambda _: self._forget_finished())
        else:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool called {one_line(name, 100)}.")
        try:
            return await errand.attend()
        finally:
            self._forget_finished()

    async def permit(self, request: PermissionRequest) -> Decision:
        # The ids of a call's own calls begin with its id.
        for errand in self._errands:
            if request.call.id.startswith(errand.id):
                return await errand.permit(request)
        return Decision.DENY_ONCE

    def _forget_finished(self) -> None:
        self._errands[:] = [each for each in self._errands if each.ticket or not each.task.done()]
