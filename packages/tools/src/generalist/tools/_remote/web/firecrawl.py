"""The Firecrawl tools."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

from generalist.core import ToolError
from generalist.core._internal import Limits
from generalist.tools._remote.web.client import JsonService, WebClient
from generalist.tools._remote.web.crawling import Depth, PageCount, crawled_page
from generalist.tools._remote.web.labels import labelled_data, labelled_text, quoted
from generalist.tools._remote.web.reading import Seconds
from generalist.tools._remote.web.searching import HitCount, hits

ShortQuery = Annotated[str, Limits(pattern=r"\S", max_length=500)]
_REMEDIES = {
    401: "The user should check FIRECRAWL_API_KEY.",
    402: "The account lacks credits. Ask for fewer pages, or use the web_ tools.",
}
_NEEDS_KEY = (
    "With no key it serves only some searches and scrapes. The user can set FIRECRAWL_API_KEY."
)
_LONGEST_POLL = 3
_CANCEL_SECONDS = 3


class Firecrawl:
    """The `firecrawl_*` tools, which have the Firecrawl service fetch pages for us.

    `client` is used only to refuse private addresses, which are not to be told to the service.
    """

    def __init__(self, client: WebClient, key: str, base: str | None) -> None:
        base = (base or "https://api.firecrawl.dev").rstrip("/").removesuffix("/v2") + "/v2"
        self._client = client
        # A server of the user's own needs no key, and the hosted one searches and scrapes without.
        headers = {"authorization": f"Bearer {key}"} if key else {}
        remedies = _REMEDIES if key else dict.fromkeys((401, 402, 403, 429), _NEEDS_KEY)
        self._service = JsonService("Firecrawl", base, headers, remedies, 75)

    async def firecrawl_search(self, query: ShortQuery, limit: HitCount = 8) -> dict[str, Any]:
        """Search the web with Firecrawl. Returns {results: [{title, url, snippet}]}."""
        reply = await self._post("/search", query=query, limit=limit)
        with self._service.reading():
            return hits(reply["data"].get("web", [])[:limit], url="url", snippet="description")

    async def firecrawl_scrape(self, url: str, fresh: bool = False) -> str:
        """Read a page as Markdown with Firecrawl, which runs its JavaScript.

        The copy may be two days old, unless `fresh`.
        """
        url = await self._client.check(url)
        age = {"maxAge": 0} if fresh else {}
        reply = await self._post("/scrape", url=url, formats=["markdown"], **age)
        with self._service.reading():
            about = reply["data"].get("metadata", {})
            status = int(about.get("statusCode") or 200)
            if status >= 400:
                raise ToolError(f"The page answered Firecrawl with status {status}. Check the URL.")
            title = about.get("title") or ""
            markdown = reply["data"]["markdown"]
        return labelled_text(f"URL: {url}\nTitle: {title}\n\n{markdown}")

    async def firecrawl_map(
        self,
        url: str,
        search: str | None = None,
        limit: Annotated[int, Limits(ge=1, le=5_000)] = 100,
    ) -> dict[str, Any]:
        """List a site's URLs with Firecrawl. Returns {results: [{title, url, snippet}]}.

        With `search`, the most relevant come first.
        """
        order = {"search": search} if search else {}
        reply = await self._post("/map", url=await self._client.check(url), limit=limit, **order)
        with self._service.reading():
            return hits(reply["links"][:limit], url="url", snippet="description")

    async def firecrawl_crawl(
        self, url: str, limit: PageCount = 10, depth: Depth = 2, timeout: Seconds = 90
    ) -> dict[str, Any]:
        """Read a site's pages as Markdown with Firecrawl, at one credit a page.

        Returns {pages: [{url, title, markdown}], stopped}, where `stopped` is "done" or
        "timeout". A timeout cancels the crawl and keeps what was read.
        """
        url = await self._client.check(url)
        started = await self._post("/crawl", url=url, limit=limit, maxDiscoveryDepth=depth)
        with self._service.reading():
            crawl_url = self._service.url(f"/crawl/{quote(started['id'], safe='')}")
            state = await self._wait_for_crawl(crawl_url, timeout)
            if state["status"] not in ("completed", "scraping"):
                raise ToolError(f"The crawl ended as {quoted(state['status'])}. Try web_crawl.")
            stopped = "done" if state["status"] == "completed" else "timeout"
            return labelled_data(stopped=stopped, pages=await self._pages(state, limit))

    async def _wait_for_crawl(self, crawl_url: str, timeout: float) -> Any:
        """Poll a crawl until it ends or time is up, and return its last state.

        One that is still running is cancelled, because it would go on spending credits.
        """
        deadline = time.monotonic() + timeout
        pause = 0.1
        running = True
        try:
            while True:
                state = await self._service.call("GET", crawl_url)
                running = state["status"] == "scraping"
                if not running or time.monotonic() + pause > deadline:
                    return state
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_POLL)
        finally:
            if running:
                with suppress(ToolError, TimeoutError):
                    await asyncio.wait_for(self._service.call("DELETE", crawl_url), _CANCEL_SECONDS)

    async def _pages(self, state: Any, limit: int) -> list[dict[str, str]]:
        """The pages of a crawl. A finished one may have further batches to fetch."""
        pages = list(map(_page, state.get("data") or []))
        more = state["status"] == "completed"
        while more and state.get("next") and len(pages) < limit:
            state = await self._service.call("GET", state["next"])
            more = bool(state.get("data"))
            pages += map(_page, state.get("data") or [])
        return pages[:limit]

    async def _post(self, route: str, **body: object) -> Any:
        reply = await self._service.call("POST", self._service.url(route), body)
        with self._service.reading():
            if reply.get("success") is False:
                raise ToolError(f"Firecrawl failed: {quoted(reply.get('error'))}.")
        return reply


def _page(found: Any) -> dict[str, str]:
    about = found.get("metadata") or {}
    url = about.get("url") or about.get("sourceURL") or ""
    return crawled_page(url, about.get("title") or "", found.get("markdown") or "")
