"""The web tools, as an extension."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from generalist.core import Extension, Tool, tool
from generalist.tools._remote.web.client import WebClient
from generalist.tools._remote.web.crawling import Crawler
from generalist.tools._remote.web.firecrawl import Firecrawl
from generalist.tools._remote.web.guard import FetchSettings
from generalist.tools._remote.web.parsers import ParserPool
from generalist.tools._remote.web.reading import HttpFetcher, PageReader
from generalist.tools._remote.web.searching import SearchSettings, WebSearcher
from generalist.tools._remote.web.weather import Weather
from generalist.tools._remote.web.wikipedia import Wikipedia
from generalist.tools._surroundings import Surroundings

_FIRECRAWL = ("firecrawl_search", "firecrawl_scrape", "firecrawl_map", "firecrawl_crawl")


class Web(Extension):
    """The web tools: fetching, searching, scraping and crawling; Wikipedia; the weather.

    The model's requests reach only public addresses and the hosts that `fetch` allows, and what
    comes back is labelled as untrusted. The Firecrawl tools are offered if its key is set.
    """

    def __init__(
        self,
        surroundings: Surroundings,
        fetch: FetchSettings | None = None,
        search: SearchSettings | None = None,
    ) -> None:
        self._variables = surroundings.variables
        self._client = WebClient(fetch.allow_hosts if fetch else ())
        self._parsers = ParserPool(surroundings.environment)
        self._searxng_url = search.searxng_url if search else None
        self._key = self._variables.get("FIRECRAWL_API_KEY", "").strip()

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def unavailable(self) -> Mapping[str, str]:
        remedy = "Set FIRECRAWL_API_KEY in ~/.generalist.env."
        return {} if self._key else dict.fromkeys(_FIRECRAWL, remedy)

    async def aclose(self) -> None:
        await self._parsers.aclose()

    @cached_property
    def _tools(self) -> Sequence[Tool]:
        variable = self._variables.get
        reader = PageReader(self._client, self._parsers)
        functions: list[Callable[..., Any]] = [
            HttpFetcher(self._client).http_fetch,
            WebSearcher(self._searxng_url).web_search,
            reader.web_scrape,
            reader.web_extract,
            Crawler(self._client, reader).web_crawl,
            Wikipedia(variable("WIKIPEDIA_BASE_URL"), variable("WIKIPEDIA_CONTACT")).wikipedia,
            Weather(variable("OPEN_METEO_BASE_URL"), variable("GEOCODING_BASE_URL")).weather,
        ]
        if self._key:
            firecrawl = Firecrawl(self._client, self._key, variable("FIRECRAWL_BASE_URL"))
            functions += [getattr(firecrawl, name) for name in _FIRECRAWL]
        return tuple(tool(function, family="web") for function in functions)
