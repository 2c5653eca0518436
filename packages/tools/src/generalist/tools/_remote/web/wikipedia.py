"""The `wikipedia` tool."""

import asyncio
from typing import Annotated, Any

from pydantic import Field

from generalist.core import ToolError
from generalist.tools._remote.web.client import JsonService
from generalist.tools._remote.web.labels import labelled_text, quoted
from generalist.tools._remote.web.messages import ROBOT, USER_AGENT
from generalist.tools._remote.web.searching import Query

_CONTACT = "Wikipedia wants a contact: the user can set WIKIPEDIA_CONTACT to an email or a URL."


class Wikipedia:
    """The `wikipedia` tool. `base` replaces its address, and `contact` goes in the User-Agent."""

    def __init__(self, base: str | None, contact: str | None) -> None:
        self._base = base or "https://{language}.wikipedia.org"
        self._agent = f"{ROBOT}/0.1 ({contact}) httpx" if contact else USER_AGENT
        self._remedies = {} if contact else dict.fromkeys((403, 429), _CONTACT)
        self._one_at_a_time = asyncio.Lock()  # As Wikipedia asks.

    async def wikipedia(
        self,
        query: Query,
        full: bool = False,
        language: Annotated[str, Field(pattern=r"^[a-z]{2,12}(-[a-z]{1,12}){0,2}$")] = "en",
    ) -> str:
        """Read the Wikipedia article that best matches a title or some words.

        Gives its introduction, or all of it if `full`, and the titles of other matches.
        """
        base = self._base.replace("{language}", language)
        service = JsonService("Wikipedia", base, {"user-agent": self._agent}, self._remedies)
        with service.reading():
            found = await self._query(service, list="search", srsearch=query, srlimit=6)
            titles = [hit["title"] for hit in found["search"]]
            if not titles:
                raise ToolError(f"No Wikipedia article matches {query!r}. Try fewer words.")
            title = next((t for t in titles if t.lower() == query.strip().lower()), titles[0])
            text = await self._article(service, title, full)
        others = "; ".join(other for other in titles if other != title)
        if others:
            text += f"\n\nOther matches: {others}"
        return labelled_text(text)

    async def _article(self, service: JsonService, title: str, full: bool) -> str:
        extent = {} if full else {"exintro": 1}
        found = await self._query(
            service,
            prop="extracts|info",
            inprop="url",
            explaintext=1,
            redirects=1,
            titles=title,
            **extent,
        )
        page: dict[str, Any] = next(iter(found["pages"].values()), {})
        if not page.get("extract"):
            raise ToolError(f"The article {quoted(title)} has no such text. Try full=True.")
        return f"# {page['title']}\n{page.get('fullurl', '')}\n\n{page['extract']}"

    async def _query(self, service: JsonService, **query: object) -> Any:
        async with self._one_at_a_time:
            reply = await service.get("/w/api.php", action="query", format="json", **query)
        if "error" in reply:  # It comes with status 200.
            raise ToolError(f"Wikipedia refused the query: {quoted(reply['error'].get('info'))}.")
        return reply["query"]
