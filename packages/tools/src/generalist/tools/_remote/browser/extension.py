"""The browser's tools, as the model sees them."""

import asyncio
import itertools
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from generalist.core import Extension, Tool, ToolContext, ToolError
from generalist.core._internal import JsonObject
from generalist.host.installation import add_extra_command
from generalist.host.sandbox.localhost import has_own_localhost
from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools._remote.browser.programs import sandbox_can_change, without_sandbox_folders
from generalist.tools._remote.browser.window import ACTIONS, BrowserWindow
from generalist.tools._remote.web.guard import AddressGuard
from generalist.tools._remote.web.localhost import LocalhostTool
from generalist.tools._settings import BrowserSettings, FetchSettings
from generalist.tools._surroundings import Surroundings

if TYPE_CHECKING:
    from generalist.tools._remote.browser.driver import BrowserDriver

# The gate validates, judges and runs a call in one task, so this follows it through all three.
_call_is_inside: ContextVar[bool] = ContextVar("call_is_inside")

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

    Pages on a sandbox's localhost are sandboxed code. They open in a second browser, which has the
    sandbox's network and none of the user's cookies, so using it needs no question. The
    browser's own process is not confined, though. With `always_asks`, that needs permission too.
    """

    def __init__(
        self,
        surroundings: Surroundings,
        settings: BrowserSettings | None = None,
        fetch: FetchSettings | None = None,
        *,
        always_asks: bool = False,
    ) -> None:
        self._always_asks = always_asks
        self._surroundings = surroundings
        self._settings = settings or BrowserSettings()
        self._allow_hosts = fetch.allow_hosts if fetch else []
        self._reference_numbers = itertools.count(1)
        sandbox = surroundings.sandbox
        self._web_window = BrowserWindow(None, self._load_driver, self._switch_to)
        self._sandbox_window = BrowserWindow(sandbox, self._load_driver, self._switch_to)
        self._in_use = self._web_window
        if sandbox:
            sandbox.on_change(self._close_sandbox_window)

    def tools(self) -> Sequence[Tool]:
        return () if self._what_is_missing else self._tools

    def unavailable(self) -> Mapping[str, str]:
        if not self._what_is_missing:
            return {}
        return {f"browser_{action}": self._what_is_missing for action in ACTIONS}

    async def aclose(self) -> None:
        await asyncio.gather(self._web_window.aclose(), self._close_sandbox_window())

    async def _close_sandbox_window(self) -> None:
        self._in_use = self._web_window
        await self._sandbox_window.aclose()

    def _switch_to(self, window: BrowserWindow) -> None:
        self._in_use = window

    def _load_driver(self, sandbox: Sandbox | None) -> "BrowserDriver":
        # Playwright is slow to import.
        from generalist.tools._remote.browser.driver import BrowserDriver
        from generalist.tools._remote.browser.proxy import connect_as_sandbox, connect_guarded

        if self._executable and sandbox_can_change(sandbox, self._executable):
            raise ToolError(
                f"{self._executable} was not started, because the sandbox can change it. "
                "The user can set [tools.browser] executable to a browser in another folder."
            )
        connect = partial(connect_guarded, AddressGuard(self._allow_hosts))
        if sandbox:
            connect = partial(connect_as_sandbox, sandbox)
        return BrowserDriver(
            self._surroundings,
            self._settings,
            self._executable,
            connect,
            self._reference_numbers,
            has_cookies=sandbox is None,
        )

    @cached_property
    def _tools(self) -> list[Tool]:
        return [_BrowserTool(self._tool(action), self) for action in ACTIONS]

    def _tool(self, action: str) -> Tool:
        outside = self._web_window.tool(action)
        sandbox = self._surroundings.sandbox
        if not sandbox:
            return outside
        inside = self._sandbox_window.tool(action)
        # In a browser that we did not start, a page can get round the proxy by DNS and WebRTC.
        is_sealed = has_own_localhost() and not (self._settings.cdp_url or self._always_asks)
        if action == "navigate":
            return LocalhostTool(outside, inside, sandbox, self._allow_hosts, is_sealed=is_sealed)
        return _PageTool(
            outside, inside, lambda: self._in_use is self._sandbox_window, is_sealed=is_sealed
        )

    @cached_property
    def _what_is_missing(self) -> str:
        """Why the tools cannot be offered and the remedy, or "" if they can."""
        if not find_spec("playwright"):
            command = add_extra_command("browser", "generalist-tools")
            return f"It needs the browser extra. Run `{command}`."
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
        environment = without_sandbox_folders(environment, self._surroundings.sandbox)
        chosen = self._settings.executable
        candidates = [chosen] if chosen else [*_ON_PATH, *_ON_MACOS]
        for name in candidates:
            program = Path(name).expanduser() if "~/" in name else name
            if found := shutil.which(program, path=environment.get("PATH")):
                return found
        return ""


class _PageTool:
    """Acts on the current page, which is in one of the two windows.

    A call keeps to the window that was in use when it was made. Otherwise one that passed the gate
    as staying in the sandbox could reach a web page that another call has opened meanwhile.
    """

    def __init__(
        self, outside: Tool, inside: Tool, is_inside: Callable[[], bool], *, is_sealed: bool
    ) -> None:
        self.spec = replace(outside.spec, confined=self._confined if is_sealed else None)
        self._outside = outside
        self._inside = inside
        self._is_inside = is_inside

    def validate(self, arguments: JsonObject) -> None:
        self._outside.validate(arguments)
        _call_is_inside.set(self._is_inside())

    async def run(self, arguments: JsonObject, context: ToolContext) -> object:
        chosen = self._inside if _call_is_inside.get(self._is_inside()) else self._outside
        return await chosen.run(arguments, context)

    def _confined(self, arguments: JsonObject) -> bool | None:
        return True if _call_is_inside.get(False) else None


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
