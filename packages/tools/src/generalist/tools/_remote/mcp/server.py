"""A configured server, through all of its connections."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Literal, TypeVar

from generalist.core import ToolContext, ToolError
from generalist.core._internal import JsonObject, clip
from generalist.tools._remote.mcp.entry import Entry
from generalist.tools._remote.mcp.errors import NotDelivered, ServerError, SignInNeeded
from generalist.tools._remote.mcp.log import Log
from generalist.tools._remote.mcp.user import User
from generalist.tools._surroundings import Surroundings

if TYPE_CHECKING:
    from generalist.tools._remote.mcp.sdk.connection import Connection

T = TypeVar("T")
State = Literal[
    "configured", "connecting", "connected", "disconnected", "failed", "skipped", "disabled"
]

_ATTEMPTS = 3


async def load_sdk() -> None:
    await asyncio.to_thread(importlib.import_module, "generalist.tools._remote.mcp.sdk.connection")


class Server:
    """`changed` is called when `offered` or `has_resources` may have changed."""

    def __init__(
        self,
        entry: Entry,
        surroundings: Surroundings,
        log_name: str,
        user: User,
        changed: Callable[["Server"], None],
    ) -> None:
        self.entry = entry
        self.name = entry.name
        self.offered: list[JsonObject] = []
        """Its tools when it was last connected. They stay, because a call reconnects it."""
        self.has_resources = False
        self._surroundings = surroundings
        self._user = user
        self._changed = changed
        self._log_path = surroundings.profile / "logs" / log_name
        self._state: State = (
            "disabled" if entry.disabled else "failed" if entry.problem else "configured"
        )
        self._reason = entry.problem
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._signing_in = asyncio.Lock()
        self._sign_ins = 0
        self._closings: set[asyncio.Task[None]] = set()

    @property
    def state(self) -> State:
        lost = self._state == "connected" and self._connection and self._connection.lost
        return "disconnected" if lost else self._state

    @property
    def reason(self) -> str:
        """Why it is not connected."""
        if self._connection and self.state == "disconnected":
            return self._safe(f"{self._connection.lost} Its next call reconnects it.")
        return self._reason

    def mark(self, state: State, reason: str = "") -> None:
        self._state, self._reason = state, self._safe(reason)

    async def connect(self, *, sign_in: bool) -> None:
        """Try to connect. The outcome is its `state`."""
        try:
            try:
                await self._connected()
            except SignInNeeded as need:
                if not sign_in:
                    raise
                self.mark("connecting", "It is waiting for you to sign in.")
                await self._sign_in(need)
                await self._connected()
        except ServerError as error:
            self.mark("failed", self._with_remedy(error))

    async def request(
        self, send: Callable[["Connection"], Awaitable[T]], context: ToolContext
    ) -> T:
        """Send something, and again only if the server is known not to have acted on it."""
        attempts = 0
        try:
            while True:
                attempts = attempts + 1
                sign_ins = self._sign_ins
                try:
                    return await self._send(send)
                except (NotDelivered, SignInNeeded) as refusal:
                    if attempts == _ATTEMPTS:
                        raise
                    if isinstance(refusal, SignInNeeded):
                        with context.waiting():
                            await self._offer_sign_in(refusal, sign_ins)
        except ServerError as error:
            reason = self._safe(self._with_remedy(error))
            raise ToolError(f"MCP server {self.name}: {reason}") from None

    async def aclose(self) -> None:
        self._disconnect()
        if self._closings:
            await asyncio.wait(self._closings)

    async def _send(self, send: Callable[["Connection"], Awaitable[T]]) -> T:
        connection = await self._connected()
        try:
            async with asyncio.timeout(self.entry.timeout):
                return await send(connection)
        except TimeoutError:
            raise ServerError(
                f"No answer came in {self.entry.timeout:g} s, so the call was cancelled. It may "
                'have had some effect. "timeout" in mcp.json allows longer.'
            ) from None
        except ServerError as error:
            if connection.lost and type(error) is ServerError:
                raise ServerError(
                    f"{error} This call may have run, so it was not repeated. "
                    "The next call reconnects."
                ) from None
            raise

    async def _connected(self) -> "Connection":
        async with self._connecting:
            if self._connection and not self._connection.lost:
                return self._connection
            self.mark("connecting")
            try:
                connection = await self._open()
            except BaseException as error:
                self._disconnect()
                if isinstance(error, ServerError):
                    self.mark("failed", self._with_remedy(error))
                else:
                    self.mark("skipped", f"/mcp retry {self.name} connects it.")
                raise
            self.mark("connected")
            self._adopt_tools()
            return connection

    async def _open(self) -> "Connection":
        await load_sdk()
        from generalist.tools._remote.mcp.sdk.connection import Connection

        await self.aclose()  # The old process may hold a lock or a port.
        log = Log(self._log_path, self.entry.in_errors)
        self._connection = Connection(self.entry, self._surroundings, log, self._adopt_tools)
        patience = max(self.entry.timeout, self.entry.wait)
        try:
            async with asyncio.timeout(patience):
                await self._connection.opened()
        except TimeoutError:
            raise ServerError(f"It did not answer in {patience:g} s.") from None
        return self._connection

    def _disconnect(self) -> None:
        """Nobody waits for this, so Esc takes effect at once."""
        if self._connection:
            closing = asyncio.create_task(self._connection.aclose())
            self._closings.add(closing)
            closing.add_done_callback(self._closings.discard)
            self._connection = None

    def _adopt_tools(self) -> None:
        if self._connection:
            found = self._connection.tools, self._connection.has_resources
            if found != (self.offered, self.has_resources):
                self.offered, self.has_resources = found
                self._changed(self)

    async def _offer_sign_in(self, need: SignInNeeded, seen: int) -> None:
        async with self._signing_in:
            if seen == self._sign_ins:  # Otherwise another call has just been through it.
                if not await self._user.agrees_to_sign_in(self.name):
                    raise need
                await self._sign_in(need)

    async def _sign_in(self, need: SignInNeeded) -> None:
        await need.sign_in(lambda address: self._user.send_to(address, self.name))
        self._sign_ins += 1

    def _with_remedy(self, error: ServerError) -> str:
        if isinstance(error, SignInNeeded):
            return f"{error} Use /mcp retry {self.name}, or: generalist mcp test {self.name}"
        return str(error)

    def _safe(self, text: str) -> str:
        return clip(self.entry.in_errors.mask(text), 2_000)
