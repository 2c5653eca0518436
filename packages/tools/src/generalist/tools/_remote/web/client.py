"""The web tools' one way to the network. httpx is loaded with the first request."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from generalist.core import ToolError
from generalist.tools._remote.web.guard import AddressGuard
from generalist.tools._remote.web.response import Response

if TYPE_CHECKING:
    from generalist.tools._remote.web.exchange import Exchange

ROBOT = "generalist-agent"
USER_AGENT = f"{ROBOT}/0.1 (a terminal assistant, fetching for its user)"


@dataclass(frozen=True, slots=True)
class Request:
    url: str
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    timeout: float = 30
    """For everything: DNS, each redirect and the whole body."""
    follow_redirects: bool = True
    vet: Callable[[str], Awaitable[None]] | None = None
    """Sees the URL of each hop before it is requested, and may raise `ToolError`."""


class Client:
    """Sends requests to the addresses that its guard passes."""

    def __init__(self, allow_hosts: Iterable[str]) -> None:
        self._allow_hosts = allow_hosts
        self._exchange: Exchange | None = None

    async def send(self, request: Request) -> Response:
        """Any status is a response. Every other failure is a `ToolError`."""
        exchange = await self._load()
        try:
            async with asyncio.timeout(request.timeout):
                return await exchange.send(request)
        except TimeoutError:
            raise ToolError(
                f"The server did not finish answering in {request.timeout:g} s. "
                "Try again, with a larger timeout if the tool takes one."
            ) from None

    async def check(self, url: str) -> str:
        """For a URL that another will fetch: it in full, unless it is known to be private."""
        return await (await self._load()).check(url)

    async def _load(self) -> "Exchange":
        if self._exchange is None:
            name = "generalist.tools._remote.web.exchange"
            module = await asyncio.to_thread(importlib.import_module, name)
            guard = AddressGuard(self._allow_hosts)
            self._exchange = await asyncio.to_thread(module.Exchange, guard)
        return self._exchange
