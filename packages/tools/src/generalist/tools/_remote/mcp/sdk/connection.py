"""One connection to a server, from its start to its end. Results leave here as plain JSON."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel

from generalist.core._internal import JsonObject
from generalist.tools._remote.mcp.definition import ServerDefinition
from generalist.tools._remote.mcp.errors import NotDelivered, ServerError
from generalist.tools._remote.mcp.sdk.http import explain_oauth_error, http_transport
from generalist.tools._remote.mcp.sdk.stdio import stdio_transport
from generalist.tools._surroundings import Surroundings

_MOST_ITEMS = 5_000
_MOST_PAGES = 1_000
_CLOSING_SECONDS = 3
_OUR_IDENTITY = types.Implementation(name="generalist", version=version("generalist-tools"))

# With no handler, Python would print the SDK's warnings over our screen.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


class McpConnection:
    """One connection to a server through the SDK. It starts to open as soon as it is made.

    Its methods raise only `ServerError`. Once it is `lost` it stays so, and its owner makes
    another. `changed` is called when the server's `tools` have changed.
    """

    def __init__(
        self,
        definition: ServerDefinition,
        surroundings: Surroundings,
        log_path: Path,
        changed: Callable[[], None],
    ) -> None:
        self.tools: list[JsonObject] = []
        self.has_resources = False
        self.lost = ""
        """Why it is over, once it is."""
        self._definition = definition
        self._surroundings = surroundings
        self._log_path = log_path
        self._changed = changed
        self._refusal = ""
        self._tools_are_stale = asyncio.Event()
        self._ended = asyncio.Event()
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        # The SDK's client must be entered and left in one task.
        self._task = asyncio.create_task(self._stay_connected())

    async def opened(self) -> None:
        """Wait until the server has answered and listed its tools."""
        outcomes: list[asyncio.Future[Any]] = [self._client, self._task]
        await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
        if not self._client.done():
            raise self._task.result() or ServerError(self.lost)

    async def call(
        self, name: str, arguments: JsonObject, say: Callable[[str], None]
    ) -> JsonObject:
        async def progress(progress: float, total: float | None, message: str | None) -> None:
            say(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

        async with self._using() as client:
            return _as_json(await client.call_tool(name, arguments, progress_callback=progress))

    async def read(self, uri: str) -> JsonObject:
        async with self._using() as client:
            return _as_json(await client.read_resource(uri))

    async def resources(self) -> list[JsonObject]:
        async with self._using() as client:
            found = await _all_pages(client.list_resources, "resources")
            return found + await _all_pages(client.list_resource_templates, "resource_templates")

    async def aclose(self) -> None:
        self._mark_lost("It was disconnected.")
        if self._client.done():
            await asyncio.wait([self._task], timeout=_CLOSING_SECONDS)
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _stay_connected(self) -> ServerError | None:
        """Hold the connection open until it is lost. Returns the error that ended it, if any."""
        try:
            async with self._new_client() as client:
                self.has_resources = client.server_capabilities.resources is not None
                self.tools = await _tools(client)
                self._client.set_result(client)
                followers = [
                    asyncio.create_task(self._listen(client)),
                    asyncio.create_task(self._refresh(client)),
                ]
                try:
                    await self._ended.wait()
                finally:
                    for follower in followers:
                        follower.cancel()
        except Exception as error:
            failure = self._as_server_error(error)
            self._mark_lost(str(failure))
            return failure
        return None

    def _new_client(self) -> Client:
        definition = self._definition
        if definition.url:
            profile = self._surroundings.profile
            transport = http_transport(definition, profile, self._answered, self._mark_lost)
        else:
            environment = self._surroundings.environment
            transport = stdio_transport(definition, environment, self._log_path, self._mark_lost)
        return Client(
            transport,
            mode="legacy" if definition.legacy_sse else "auto",
            client_info=_OUR_IDENTITY,
            message_handler=self._notified,
            cache=None,
            validate_tool_results=False,  # The call has run by then, and its result is of use.
        )

    @asynccontextmanager
    async def _using(self) -> AsyncIterator[Client]:
        if self.lost:
            raise NotDelivered(self.lost)
        try:
            yield self._client.result()
        except Exception as error:
            raise self._as_server_error(error) from None

    def _as_server_error(self, error: BaseException) -> ServerError:
        causes = list(_causes(error))
        for cause in causes:
            if isinstance(cause, ServerError):
                return cause
            if isinstance(cause, OAuthError):
                return explain_oauth_error(cause)
            if isinstance(cause, SessionNotFoundError):
                self._mark_lost(f"It ended the session: {cause}.")
                return NotDelivered(self.lost)
        network = next((cause for cause in causes if isinstance(cause, httpx2.RequestError)), None)
        if network:
            reason = f"The connection failed: {str(network).rstrip('.') or type(network).__name__}."
            if isinstance(network, httpx2.ConnectError) or self._definition.legacy_sse:
                self._mark_lost(reason)
            return ServerError(reason)
        if isinstance(causes[0], ConnectionClosedError):
            self._mark_lost(f"The connection closed: {causes[0]}.")
            return ServerError(self.lost)
        said = str(causes[0]).rstrip(".") or type(causes[0]).__name__
        return ServerError(f"{self._refusal}{said}.")

    def _mark_lost(self, reason: str) -> None:
        self.lost = self.lost or reason
        self._ended.set()

    def _answered(self, response: httpx2.Response) -> None:
        status = f"HTTP {response.status_code} {response.reason_phrase}: "
        self._refusal = status if response.is_error else ""

    async def _notified(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_are_stale.set()

    async def _listen(self, client: Client) -> None:
        """Ask to be told of changes to the tools, as the 2026 protocol requires."""
        offered = client.server_capabilities.tools
        if offered and offered.list_changed and client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            with suppress(Exception):  # The tools that we know of still work.
                async with client.listen(tools_list_changed=True) as changes:
                    self._tools_are_stale.set()  # One may have come before we asked.
                    async for _ in changes:
                        self._tools_are_stale.set()

    async def _refresh(self, client: Client) -> None:
        """List the tools again whenever the server says that they have changed."""
        while await self._tools_are_stale.wait():
            self._tools_are_stale.clear()
            with suppress(Exception):
                async with asyncio.timeout(self._definition.timeout):
                    tools = await _tools(client)
                if tools != self.tools:
                    self.tools = tools
                    self._changed()
            await asyncio.sleep(0.25)  # This limits the cost of a server that announces endlessly.


async def _tools(client: Client) -> list[JsonObject]:
    return await _all_pages(client.list_tools, "tools")


async def _all_pages(fetch: Callable[..., Awaitable[Any]], field: str) -> list[JsonObject]:
    """All pages of a list. A server that does not know the list has nothing on it."""
    items: list[JsonObject] = []
    cursors: list[str | None] = [None]
    while len(items) <= _MOST_ITEMS and len(cursors) <= _MOST_PAGES:
        # The first cursor is `None`, so a repeat is either the last page or a loop.
        if cursors[-1] in cursors[:-1] or cursors[-1] == "":
            return items
        try:
            page = await fetch(cursor=cursors[-1])
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND and type(error) is MCPError:
                return items
            raise
        items += map(_as_json, getattr(page, field))
        cursors.append(page.next_cursor)
    raise ServerError(f"It lists over {_MOST_ITEMS:,} {field}, or over {_MOST_PAGES:,} pages.")


def _as_json(model: BaseModel) -> JsonObject:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _causes(member)
    elif error:
        yield error
        yield from _causes(error.__cause__)
