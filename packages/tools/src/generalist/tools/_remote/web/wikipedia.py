"""The `wikipedia` tool."""

import asyncio
from typing import Annotated, Any

from generalist.core import ToolError
from generalist.core._internal import Limits, lazy_regex
from generalist.tools._remote.web.client import JsonService
from generalist.tools._remote.web.labels import labelled_text, quoted
from generalist.tools._remote.web.messages import ROBOT, USER_AGENT

_CONTACT = (
    "Wikipedia allows few requests a minute to a client that names no contact. "
    "The user can set WIKIPEDIA_CONTACT to an email or a URL."
)
_BUSY = lazy_regex(r"ratelimited|busy|backend-error|internal_api_error")
_PAGE_DETAILS = {
    "prop": "extracts|info|pageprops",
    "inprop": "url",
    "ppprop": "disambiguation",
    "explaintext": 1,
}


class Wikipedia:
    """The `wikipedia` tool. `base` replaces its address, and `contact` goes in the User-Agent."""

    def __init__(self, base: str | None, contact: str | None) -> None:
        self._base = base or "https://{language}.wikipedia.org"
        self._agent = f"{ROBOT}/0.1 ({contact}) httpx" if contact else USER_AGENT
        self._remedies = {} if contact else dict.fromkeys((403, 429), _CONTACT)
        self._one_at_a_time = asyncio.Lock()  # As Wikipedia asks.

    async def wikipedia(
        self,
        query: Annotated[str, Limits(pattern=r"\S", max_length=300)],
        full: bool = False,
        language: Annotated[str, Limits(pattern=r"^[a-z]{2,12}(-[a-z]{1,12}){0,2}$")] = "en",
    ) -> str:
        """Read the Wikipedia article that best matches a title or some words.

        Gives its introduction, or all of it if `full`, and the titles of other matches.
        """
        base = self._base.replace("{language}", language)
        service = JsonService("Wikipedia", base, {"user-agent": self._agent}, self._remedies)
        with service.reading():
            # One request gives the matches and their introductions, since requests are rationed.
            pages = await self._pages(
                service,
                generator="search",
                gsrsearch=query,
                gsrlimit=6,
                gsrenablerewrites=1,  # It corrects the spelling if nothing matches.
                exintro=1,
            )
            if not pages:
                raise ToolError(f"No Wikipedia article matches {query!r}. Try fewer words.")
            pages.sort(key=lambda page: page["index"])  # They come in the order of their ids.
            best = _titled(pages, query) or pages[0]
            others = "; ".join(page["title"] for page in pages if page is not best)
            # The introduction of a list of meanings says only "X may refer to:".
            lists_meanings = "disambiguation" in best.get("pageprops", {})
            if full or lists_meanings or not best.get("extract"):
                (best,) = await self._pages(service, titles=best["title"], redirects=1)
            extract = best.get("extract") or "It has no prose. Read its tables with web_extract."
            text = f"# {best['title']}\n{best.get('fullurl', '')}\n\n{extract}"
        if others:
            text += f"\n\nOther matches: {others}"
        return labelled_text(text)

    async def _pages(self, service: JsonService, **query: object) -> list[dict[str, Any]]:
        async with self._one_at_a_time:
            reply = await service.get(
                "/w/api.php", action="query", format="json", **_PAGE_DETAILS, **query
            )
        if error := reply.get("error"):  # It comes with status 200.
            remedy = (
                "Wait, then try again." if _BUSY.search(error.get("code", "")) else "Reword it."
            )
            raise ToolError(f"Wikipedia refused the query: {quoted(error.get('info'))}. {remedy}")
        # When nothing matches, the reply has no pages, or no query at all.
        return list(reply.get("query", {}).get("pages", {}).values())


def _titled(pages: list[dict[str, Any]], query: str) -> dict[str, Any] | None:
    """The page whose title is the query. Case tells some apart, as in "RAM" and "Ram"."""
    wanted = query.replace("_", " ").strip()
    exact = [page for page in pages if page["title"] == wanted]
    alike = [page for page in pages if page["title"].casefold() == wanted.casefold()]
    return next(iter(exact + alike), None)
