"""The `web_crawl` tool."""

import asyncio
import time
from collections import deque
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

from generalist.core import ToolError
from generalist.core._internal import Limits
from generalist.host.files import NotText, user_text
from generalist.tools._remote.web.client import WebClient
from generalist.tools._remote.web.labels import labelled_data, labelled_text
from generalist.tools._remote.web.messages import ROBOT, WebRequest
from generalist.tools._remote.web.reading import Page, PageReader, Seconds

if TYPE_CHECKING:
    from protego import Protego

_MOST_PAGE_CHARACTERS = 100_000
PageCount = Annotated[int, Limits(ge=1, le=100)]
Depth = Annotated[int, Limits(ge=0, le=10)]

_MOST_LINKS = 10_000
_MOST_SKIPPED = 100
_MOST_ROBOTS_BYTES = 512 * 1024  # RFC 9309 asks for 500 KiB.
_NOT_PAGES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".zip", ".gz", ".mp3", ".mp4")


class Crawler:
    """The `web_crawl` tool."""

    def __init__(self, client: WebClient, reader: PageReader) -> None:
        self._client = client
        self._reader = reader

    async def web_crawl(
        self,
        url: str,
        limit: PageCount = 10,
        depth: Depth = 2,
        prefix: str = "/",
        timeout: Seconds = 90,
    ) -> dict[str, Any]:
        """Read a site's pages as Markdown, following its links and obeying its robots.txt.

        Reads up to `limit` pages, within `depth` links of `url`, on the same host, whose paths
        start with `prefix`. Returns {pages: [{url, title, markdown}], skipped: [{url, reason}],
        stopped}, where `stopped` is "done", "limit" or "timeout". A timeout keeps what was read.
        """
        crawl = _Crawl(self._reader, _Robots(self._client), "/" + prefix.lstrip("/"))
        try:
            async with asyncio.timeout(timeout):
                stopped = await crawl.run(url, limit, depth, timeout)
        except TimeoutError:
            stopped = "timeout"
        return labelled_data(stopped=stopped, pages=crawl.pages, skipped=crawl.skipped)


def crawled_page(url: str, title: str, markdown: str) -> dict[str, str]:
    """One page of a crawl's result, cut to length and labelled as untrusted."""
    if len(markdown) > _MOST_PAGE_CHARACTERS:
        markdown = f"{markdown[:_MOST_PAGE_CHARACTERS]}\n[Cut here. Scrape the page for all of it.]"
    return {"url": url, "title": title, "markdown": labelled_text(markdown)}


class _Crawl:
    """One crawl of one site: breadth first, and one request at a time."""

    def __init__(self, reader: PageReader, robots: "_Robots", prefix: str) -> None:
        self.pages: list[dict[str, str]] = []
        self.skipped: list[dict[str, str]] = []
        self._reader = reader
        self._robots = robots
        self._prefix = prefix
        self._host = ""
        self._queue: deque[tuple[str, int]] = deque()
        self._seen: set[str] = set()
        self._read: set[str] = set()

    async def run(self, start: str, limit: int, depth: int, timeout: float) -> str:
        # The first page may redirect anywhere, as to "www.", and where it lands is the site.
        first = await self._reader.read(
            WebRequest(start, timeout=timeout, check_url=self._robots.admit)
        )
        self._host = urlsplit(first.url).netloc
        self._keep(first, depth)
        while self._queue:
            url, depth = self._queue.popleft()
            if url in self._read:
                continue
            if len(self.pages) >= limit or len(self.skipped) >= _MOST_SKIPPED:
                return "limit"
            try:
                await self._robots.wait_turn(url)
                self._keep(
                    await self._reader.read(WebRequest(url, check_url=self._check_url)), depth
                )
            except ToolError as error:
                self.skipped.append({"url": url, "reason": str(error)})
        return "done"

    def _keep(self, page: Page, depth: int) -> None:
        """Record a page, and queue its links if the crawl may go `depth` links further."""
        self._read.add(page.url)
        self.pages.append(crawled_page(page.url, page.title, page.markdown))
        if depth == 0:
            return
        for link in page.links[:_MOST_LINKS]:
            url = link.partition("#")[0]
            if len(self._seen) < _MOST_LINKS and url not in self._seen and self._is_within(url):
                self._seen.add(url)
                self._queue.append((url, depth - 1))

    async def _check_url(self, url: str) -> None:
        if url in self._read:
            raise ToolError("It leads to a page that was already read.")
        if not self._is_within(url):
            raise ToolError("It redirects out of the crawl.")
        await self._robots.admit(url)

    def _is_within(self, url: str) -> bool:
        try:
            parts = urlsplit(url)
        except ValueError:
            return False
        path = parts.path or "/"
        wanted = path.startswith(self._prefix) and not path.lower().endswith(_NOT_PAGES)
        return wanted and parts.netloc.lower() == self._host


class _Robots:
    """Obeys each site's robots.txt, as RFC 9309 reads it, and its Crawl-delay."""

    def __init__(self, client: WebClient) -> None:
        self._client = client
        self._sites: dict[str, Protego] = {}
        self._last_request = 0.0

    async def admit(self, url: str) -> None:
        rules = await self._rules(url)
        if not await asyncio.to_thread(rules.can_fetch, url, ROBOT):
            raise ToolError("The site's robots.txt does not let crawlers read this page.")
        self._last_request = time.monotonic()

    async def wait_turn(self, url: str) -> None:
        delay = (await self._rules(url)).crawl_delay(ROBOT) or 0
        await asyncio.sleep(max(0, self._last_request + delay - time.monotonic()))

    async def _rules(self, url: str) -> "Protego":
        parts = urlsplit(url)
        address = f"{parts.scheme}://{parts.netloc}/robots.txt"
        if address not in self._sites:
            response = await self._client.send(WebRequest(address))
            if response.status >= 500 or response.status == 429:
                raise ToolError(
                    f"The site's robots.txt gave status {response.status}, so it may not be "
                    "crawled now. Try again later."
                )
            rules = response.body[:_MOST_ROBOTS_BYTES] if response.ok else b""
            self._sites[address] = await asyncio.to_thread(_parse_rules, rules)
        return self._sites[address]


def _parse_rules(rules: bytes) -> "Protego":
    from protego import Protego

    try:
        text = user_text(rules)  # A site's owner saved it, perhaps with a byte-order mark.
    except NotText:
        text = rules.decode(errors="replace")  # A stray NUL does not void the other rules.
    return Protego.parse(text)
