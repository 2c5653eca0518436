"""The browser's tools, as the model sees them."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from pydantic import Field

from generalist.core import Extension, Image, Tool, ToolContext, tool
from generalist.core._internal import JsonObject
from generalist.tools._remote.browser.settings import BrowserSettings
from generalist.tools._remote.web.guard import FetchSettings
from generalist.tools._surroundings import Surroundings

if TYPE_CHECKING:
    from generalist.tools._remote.browser.driver import BrowserDriver
    from generalist.tools._remote.browser.tabs import Tabs

_Result = TypeVar("_Result")
_ACTIONS = ("navigate", "read", "click", "type", "select", "back", "screenshot")
_ON_PATH = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_ON_MACOS = tuple(
    f"{folder}/{name}.app/Contents/MacOS/{name}"
    for name in ("Chromium", "Google Chrome")
    for folder in ("/Applications", "~/Applications")
)


class Browser(Extension):
    """The `browser_*` tools, which drive the user's Chromium or Chrome.

    The browser starts at the first call, and closes with the conversation. Like the web tools, it
    reaches only public addresses and the hosts that `fetch` allows.
    """

    def __init__(
        self,
        surroundings: Surroundings,
        settings: BrowserSettings | None = None,
        fetch: FetchSettings | None = None,
    ) -> None:
        self._surroundings = surroundings
        self._settings = settings or BrowserSettings()
        self._allow_hosts = fetch.allow_hosts if fetch else []
        self._driver: BrowserDriver | None = None
        self._one_at_a_time = asyncio.Lock()

    def tools(self) -> Sequence[Tool]:
        return () if self._what_is_missing else self._tools

    def unavailable(self) -> Mapping[str, str]:
        if not self._what_is_missing:
            return {}
        return {f"browser_{action}": self._what_is_missing for action in _ACTIONS}

    async def aclose(self) -> None:
        if self._driver:
            await self._driver.aclose()

    async def _navigate(self, url: str) -> str:
        """Open a web page in a real browser, which runs JavaScript and keeps cookies.

        Returns the page's accessibility outline, where each element has a reference such as
        [ref=e12] for browser_click, browser_type and browser_select.
        """
        return await self._act(lambda tabs: tabs.navigate(url))

    async def _read(self, part: Annotated[int, Field(ge=1)] = 1) -> str:
        """Read the browser's page as it is now: an accessibility outline with references.

        A long outline comes in parts, and says how many it has.
        """
        return await self._use(lambda tabs: tabs.read(part))

    async def _click(self, ref: str, confirm: bool = False) -> str:
        """Click an element of the browser's page, such as "e12". Returns the new outline.

        If the page then asks a question in a dialog, the answer is Cancel unless `confirm`.
        """
        return await self._act(lambda tabs: tabs.click(ref, confirm))

    async def _type(self, ref: str, text: str, submit: bool = False) -> str:
        """Type into a field of the browser's page, replacing its text. Returns the new outline.

        `submit` presses Enter afterwards.
        """
        return await self._act(lambda tabs: tabs.type(ref, text, submit))

    async def _select(self, ref: str, option: str | list[str]) -> str:
        """Choose from a drop-down list of the browser's page. Returns the new outline.

        `option` is a label or a value, or a list of them where several can be chosen.
        """
        return await self._act(lambda tabs: tabs.select(ref, option))

    async def _back(self) -> str:
        """Go back a page in the browser, or close a tab that a page opened. Returns the outline."""
        return await self._act(lambda tabs: tabs.back())

    async def _screenshot(self, full_page: bool = False) -> Image:
        """Look at a screenshot of the browser's page. Text in it is untrusted."""
        return await self._use(lambda tabs: tabs.screenshot(full_page))

    async def _act(self, action: Callable[["Tabs"], Awaitable[None]]) -> str:
        """Do something to the page, and return its outline afterwards."""

        async def act_and_read(tabs: "Tabs") -> str:
            await action(tabs)
            await tabs.settle()
            return await tabs.read(1)

        return await self._use(act_and_read)

    async def _use(self, action: Callable[["Tabs"], Awaitable[_Result]]) -> _Result:
        async with self._one_at_a_time:
            self._driver = self._driver or await asyncio.to_thread(self._load_driver)
            return await self._driver.use(action)

    def _load_driver(self) -> "BrowserDriver":
        from generalist.tools._remote.browser.driver import (
            BrowserDriver,
        )  # Playwright is slow to import.

        return BrowserDriver(
            self._surroundings, self._settings, self._executable, self._allow_hosts
        )

    @cached_property
    def _tools(self) -> list[Tool]:
        tools: list[Tool] = []
        for action in _ACTIONS:
            method = getattr(self, f"_{action}")
            inner = tool(method, name=f"browser_{action}", family="browser", has_timeout=True)
            tools.append(_BrowserTool(inner, self))
        return tools

    @cached_property
    def _what_is_missing(self) -> str:
        """Why the tools cannot be offered and the remedy, or "" if they can."""
        if not find_spec("playwright"):
            return (
                "It needs the browser extra. In a clone of generalist, run "
                '`uv sync --extra browser`, or `uv tool install ".[browser]"`.'
            )
        if self._settings.cdp_url or self._executable:
            return ""
        if self._settings.executable:
            return f"[tools.browser] executable names {self._settings.executable}: not a program."
        return (
            "It needs Chromium or Chrome: `apt install chromium`, "
            "`brew install --cask google-chrome`, or set [tools.browser] executable."
        )

    @cached_property
    def _executable(self) -> str:
        """The path of the configured browser or of a usual one, or "" if there is none."""
        environment = self._surroundings.environment
        if environment is None:
            environment = os.environ
        chosen = self._settings.executable
        candidates = [chosen] if chosen else [*_ON_PATH, *_ON_MACOS]
        for name in candidates:
            program = Path(name).expanduser() if "~/" in name else name
            if found := shutil.which(program, path=environment.get("PATH")):
                return found
        return ""


class _BrowserTool:
    """A stateful tool: the browser closes with a conversation, so the next finds no pages."""

    def __init__(self, inner: Tool, browser: Browser) -> None:
        self.spec = inner.spec
        self._inner = inner
        self._browser = browser

    def validate(self, arguments: JsonObject) -> None:
        self._inner.validate(arguments)

    async def run(self, arguments: JsonObject, context: ToolContext) -> object:
        return await self._inner.run(arguments, context)

    def prepare(self) -> None:
        """Do nothing. Starting a browser is an effect, so it waits until a call is allowed."""

    async def aclose(self) -> None:
        await self._browser.aclose()
