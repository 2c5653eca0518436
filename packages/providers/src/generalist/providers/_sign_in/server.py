"""Small requests to a vendor's authorization server."""

import asyncio
import importlib
from dataclasses import field

from generalist.core import ProviderError, Redactor
from generalist.core._internal import one_line, record
from generalist.providers._http.address import Address
from generalist.providers._wire.fields import find_text, parse_bytes

FORM = "application/x-www-form-urlencoded"
_SECONDS = 20.0


@record
class Answer:
    """A response, with its body as JSON, or `None` if that is anything else."""

    status: int
    document: object = field(repr=False)

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_passing_failure(self) -> bool:
        return self.status in (408, 429) or self.status >= 500

    @property
    def error_code(self) -> str:
        """OAuth's own form is a string. OpenAI also uses the object of its other APIs."""
        return find_text(self.document, "error") or find_text(self.document, "error", "code")

    @property
    def complaint(self) -> str:
        """What the server said, on one line and with secrets masked."""
        words = find_text(self.document, "error_description")
        words = words or find_text(self.document, "error", "message")
        said = ": ".join(filter(None, [f"HTTP {self.status}", self.error_code, words]))
        return one_line(Redactor([]).mask(said), 300).rstrip(".")


async def send(
    address: Address, route: str, body: str | None = None, content_type: str = FORM
) -> Answer:
    """POST a body, or GET with none. Raises `ProviderError` if no answer comes."""
    # It takes too long to import on the event loop, or at every start.
    await asyncio.to_thread(importlib.import_module, "httpx2")
    import httpx2

    from generalist.host.http_clients import network_error, new_client

    headers = {"accept": "application/json", "user-agent": "generalist"}
    if body is not None:
        headers["content-type"] = content_type
    method = "GET" if body is None else "POST"
    try:
        async with (
            new_client(httpx2.AsyncClient, timeout=_SECONDS) as client,
            asyncio.timeout(_SECONDS),
        ):
            response = await client.request(
                method, address.url(route), headers=headers, content=body
            )
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        cause = one_line(str(error), 200).rstrip(".") or "no answer"
        problem = network_error(error) or f"{cause}. Check your network, and try again."
        raise ProviderError(f"Cannot reach {address}: {problem}", retryable=True) from None
    return Answer(response.status_code, parse_bytes(response.content))
