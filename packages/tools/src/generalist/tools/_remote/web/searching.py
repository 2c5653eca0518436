"""The `web_search` tool."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from generalist.core import ToolError
from generalist.core._internal import Limits
from generalist.host.proxies import proxy_for
from generalist.tools._remote.web.client import JsonService
from generalist.tools._remote.web.labels import labelled_data, quoted

Query = Annotated[str, Limits(pattern=r"\S", max_length=2_000)]
HitCount = Annotated[int, Limits(ge=1, le=50)]

_SECONDS = 30
_NOTHING = {"note": "Nothing matched, or the engines turned the query away. Reword it, or wait."}
_NO_JSON = "The user must add json to search.formats in the server's settings.yml."


class WebSearcher:
    """The `web_search` tool, which asks the user's SearXNG server or else the ddgs library."""

    def __init__(self, searxng_url: str | None) -> None:
        self._searxng_url = searxng_url

    async def web_search(self, query: Query, limit: HitCount = 8) -> dict[str, Any]:
        """Search the web. Returns {results: [{title, url, snippet}]}.

        Read a result with web_scrape.
        """
        if self._searxng_url:
            base = self._searxng_url.rstrip("/").removesuffix("/search")
            service = JsonService("SearXNG", base, remedies={403: _NO_JSON})
            reply = await service.get("/search", q=query, format="json")
            with service.reading():
                return hits(reply["results"][:limit], url="url", snippet="content")
        try:
            found = await asyncio.wait_for(asyncio.to_thread(_ddgs, query, limit), _SECONDS)
        except TimeoutError:
            raise ToolError(f"No search engine answered in {_SECONDS} s. Try again.") from None
        result = hits(found[:limit], url="href", snippet="body")
        return result if found else result | _NOTHING


def hits(found: Iterable[Mapping[str, Any]], *, url: str, snippet: str) -> dict[str, Any]:
    """Any engine's results in one shape. `url` and `snippet` are its names for those fields."""
    names = {"title": "title", "url": url, "snippet": snippet}
    results = []
    for hit in found:
        results.append({ours: str(hit.get(theirs) or "")[:2_000] for ours, theirs in names.items()})
    return labelled_data(results=results)


def _ddgs(query: str, limit: int) -> list[dict[str, Any]]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    # The library has an HTTP client of its own, which takes one proxy for all the engines.
    proxy = None if os.environ.get("DDGS_PROXY") else proxy_for("https", "duckduckgo.com")
    try:
        return DDGS(proxy=proxy.url if proxy else None).text(query, max_results=limit)
    except DDGSException as error:
        if str(error).startswith("No results"):
            return []
        route = f" through {proxy}" if proxy else ""
        raise ToolError(
            f"The search failed{route}: {quoted(error)}. Wait and try again. "
            "If it goes on failing, the user can set [tools.web_search] searxng_url."
        ) from None
