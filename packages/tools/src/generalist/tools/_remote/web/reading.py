"""The tools that read one address: `http_fetch`, `web_scrape` and `web_extract`."""

import asyncio
import base64
import json
from typing import Annotated, Any, Literal

from generalist.core import ToolError
from generalist.core._internal import Limits, record
from generalist.tools._remote.web.client import WebClient
from generalist.tools._remote.web.labels import labelled_data, labelled_text, quoted
from generalist.tools._remote.web.messages import WebRequest, WebResponse
from generalist.tools._remote.web.parsers import ParserPool

Seconds = Annotated[float, Limits(gt=0, le=600)]

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")

_NO_TEXT = "[The page has no text. If it is drawn by JavaScript, use the browser.]"


class HttpFetcher:
    """The `http_fetch` tool, which returns a response as it was sent."""

    def __init__(self, client: WebClient) -> None:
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
        Redirects are followed. Private and local addresses are refused, except a sandbox's own.
        To read a page or a PDF, web_scrape is better.
        """
        if method.upper() not in _METHODS:
            raise ToolError(f"The method must be one of {', '.join(_METHODS)}.")
        headers = headers or {}
        if isinstance(body, dict | list):
            body = json.dumps(body)
            headers = {"content-type": "application/json", **headers}
        content = None if body is None else body.encode(errors="replace")
        response = await self._client.send(
            WebRequest(url, method.upper(), headers, content, timeout)
        )
        return await asyncio.to_thread(_fetch_result, response)


def _fetch_result(response: WebResponse) -> dict[str, Any]:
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


@record
class Page:
    """A page or a PDF as Markdown, with the links that a crawler may follow."""

    url: str
    title: str
    markdown: str
    links: list[str]


class PageReader:
    """The `web_scrape` and `web_extract` tools, which download a document and have it parsed."""

    def __init__(self, client: WebClient, parsers: ParserPool) -> None:
        self._client = client
        self._parsers = parsers

    async def web_scrape(self, url: str, timeout: Seconds = 30) -> str:
        """Read a web page or a PDF as Markdown, without menus and adverts.

        No JavaScript runs. `timeout` applies to the download, and again to the parsing.
        """
        page = await self.read(WebRequest(url, timeout=timeout))
        heading = f"URL: {page.url}\n"
        if page.title:
            heading += f"Title: {page.title}\n"
        return labelled_text(f"{heading}\n{page.markdown or _NO_TEXT}")

    async def web_extract(
        self,
        url: str,
        selector: str | None = None,
        what: Literal["elements", "links", "tables", "metadata"] | None = None,
        timeout: Seconds = 30,
    ) -> dict[str, Any]:
        """Pick elements by CSS selector, links, tables or metadata out of a web page.

        Returns {url, results}. By `what`, the results are:
          elements  [{tag, text, attributes}] for each match; the default with a selector
          links     [{url, text}], within the selector's matches if there is one
          tables    [[[cell, ...], ...], ...], likewise
          metadata  {title, language, canonical, json_ld, and each <meta> by name}; the default
        """
        response = await self._download(WebRequest(url, timeout=timeout))
        text = await asyncio.to_thread(response.text)
        if text is None:
            raise ToolError("That is not a web page. Use web_scrape for a PDF, else http_fetch.")
        what = what or ("elements" if selector else "metadata")
        task = {"do": "extract", "url": response.url, "what": what, "selector": selector}
        results = await self._parsers.parse(task, text.encode(), timeout)
        return labelled_data(url=response.url, results=results)

    async def read(self, request: WebRequest) -> Page:
        """Download a page, a PDF or a text file. Anything else raises `ToolError`."""
        response = await self._download(request)
        text = await asyncio.to_thread(response.text)
        if response.is_pdf:
            task = {"do": "pdf"}
            document = response.body
        elif text is None:
            raise ToolError(
                f"That is {quoted(response.media_type)}, not a page or a PDF. Use http_fetch."
            )
        elif "html" in (response.media_type or text[:1024].lower()):
            task = {"do": "page", "url": response.url}
            document = text.encode()
        else:
            return Page(response.url, "", text, [])
        return Page(response.url, **await self._parsers.parse(task, document, request.timeout))

    async def _download(self, request: WebRequest) -> WebResponse:
        response = await self._client.send(request)
        if not response.ok:
            raise ToolError(
                f"The server answered with status {response.status}. "
                "Check the URL, or see the reply with http_fetch."
            )
        if response.truncated:
            raise ToolError("The document is incomplete or over 20 MiB. http_fetch gets its start.")
        return response
