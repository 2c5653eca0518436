"""A configured server, through all of its connections."""

import asyncio
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, TypeVar

from generalist.core import Event, Host, Notice, ToolContext, ToolError
from generalist.core._internal import JsonObject, clip
from generalist.host.environment import child_environment
from generalist.tools._remote.mcp.definition import ServerDefinition
from generalist.tools._remote.mcp.errors import NotDelivered, ServerError, SignInNeeded
from generalist.tools._remote.mcp.sdk.stdio import ServerLog
from generalist.tools._surroundings import Surroundings


class UserNotifier:
    def __init__(
        self, host: Callable[[], Host | None], environment: Mapping[str, str] | None
    ) -> None:
        self._host = host
        self._environment = environment

    def tell(self, event: Event) -> None:
        if host := self._host():
            host.emit(event)

    async def agrees_to_sign_in(self, server: str) -> bool:
        host = self._host()
        question = f"The MCP server {server} needs you to sign in."
        return host is not None and await host.ask(question, ["Sign in", "Not now"]) == "Sign in"

    async def send_to(self, address: str, server: str) -> None:
        self.tell(Notice(f"To sign in to {server}, open {address}"))
        environment = child_environment(self._environment)
        threading.Thread(target=_browse, args=(address, environment), daemon=True).start()


def _browse(address: str, environment: Mapping[str, str]) -> None:
    """Unlike `webbrowser`, this never lets a browser draw on our terminal."""
    has_desktop = environment.get("DISPLAY") or environment.get("WAYLAND_DISPLAY")
    usual = "open" if sys.platform == "darwin" else "xdg-open" if has_desktop else ""
    if program := shutil.which(
        environment.get("BROWSER", usual), path=environment.get("PATH", os.defpath)
    ):
        with suppress(OSError):
            subprocess.run(
                [program, address],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                check=False,
            )


if TYPE_CHECKING:
    from generalist.tools._remote.mcp.sdk.connection import McpConnection

T = TypeVar("T")
State = Literal[
    "configured", "connecting", "connected", "disconnected", "failed", "skipped", "disabled"
]

_ATTEMPTS = 3


async def load_sdk() -> None:
    """Import the SDK in a thread, because it takes over a second."""
    await asyncio.to_thread(_import_sdk)


def _import_sdk() -> None:
    import generalist.tools._remote.mcp.sdk.connection  # noqa: F401


class McpServer:
    """`changed` is called when `offered` or `has_resources` may have changed."""

    def __init__(
        self,
        definition: ServerDefinition,
        surroundings: Surroundings,
        log_name: str,
        user: UserNotifier,
        changed: Callable[["McpServer"], None],
    ) -> None:
        self.definition = definition
        self.name = definition.name
        self.offered: list[JsonObject] = []
        """Its tools when it was last connected. They stay, because a call reconnects it."""
        self.has_resources = False
        self._surroundings = surroundings
        self._user = user
        self._changed = changed
        self._log_path = surroundings.profile / "logs" / log_name
        self._state: State = (
            "disabled" if definition.disabled else "failed" if definition.problem else "configured"
        )
        self._reason = definition.problem
        self._connection: McpConnection | None = None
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
        self, send: Callable[["McpConnection"], Awaitable[T]], context: ToolContext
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

    async def _send(self, send: Callable[["McpConnection"], Awaitable[T]]) -> T:
        connection = await self._connected()
        timeout = self.definition.timeout
        try:
            async with asyncio.timeout(timeout):
                return await send(connection)
        except TimeoutError:
            raise ServerError(
                f"No answer came in {timeout:g} s, so the call was cancelled. It may "
                'have had some effect. "timeout" in mcp.json allows longer.'
            ) from None
        except ServerError as error:
            if connection.lost and type(error) is ServerError:
                raise ServerError(
                    f"{error} This call may have run, so it was not repeated. "
                    "The next call reconnects."
                ) from None
            raise

    async def _connected(self) -> "McpConnection":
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

    async def _open(self) -> "McpConnection":
        await load_sdk()
        from generalist.tools._remote.mcp.sdk.connection import McpConnection

        await self.aclose()  # The old process may hold a lock or a port.
        log = ServerLog(self._log_path, self.definition.in_errors)
        self._connection = McpConnection(
            self.definition, self._surroundings, log, self._adopt_tools
        )
        patience = max(self.definition.timeout, self.definition.wait)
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
        return clip(self.definition.in_errors.mask(text), 2_000)
