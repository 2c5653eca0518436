"""The `http_fetch` tool."""

import asyncio
import base64
import json
from typing import Annotated, Any

from pydantic import Field

from generalist.core import ToolError
from generalist.tools._remote.web.client import Client, Request
from generalist.tools._remote.web.labels import labelled_data
from generalist.tools._remote.web.response import Response

Seconds = Annotated[float, Field(gt=0, le=600)]

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


class Fetching:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def http_fetch(
        self,
        url: str,
        method: str = "GET",
        headers: dict[str, str] | None = None,
        body: str | dict[str, Any] | list[Any] | None = None,
        timeout: Seconds = 30,
    ) -> dict[str, Any]:
        """Send an HTTP request. Returns {status, url, headers, text, truncated}.

        `text` is the exact body, so json.loads(result["text"]) works. A body that is not text
        comes in `base64` instead. Past 20 MiB it is cut, and `truncated` is true.
        A dict or list `body` is sent as JSON. An error status is reported, not raised.
        Redirects are followed. Private and local addresses are refused.
        To read a page or a PDF, web_scrape is better.
        """
        if method.upper() not in _METHODS:
            raise ToolError(f"The method must be one of {', '.join(_METHODS)}.")
        headers = headers or {}
        if isinstance(body, dict | list):
            body = json.dumps(body)
            headers = {"content-type": "application/json", **headers}
        content = None if body is None else body.encode(errors="replace")
        response = await self._client.send(Request(url, method.upper(), headers, content, timeout))
        return await asyncio.to_thread(_result, response)


def _result(response: Response) -> dict[str, Any]:
    text = response.text()
    binary = {"base64": base64.b64encode(response.body).decode()} if text is None else {}
    return labelled_data(
        status=response.status,
        url=response.url,
        truncated=response.truncated,
        headers=response.headers,
        text=text or "",
        **binary,
    )
