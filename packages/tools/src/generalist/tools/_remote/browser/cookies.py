"""Cookies that outlast the browser."""

import fcntl
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from playwright.async_api import BrowserContext, Error

_Cookies = dict[tuple[object, ...], Mapping[str, object]]


class CookieJar:
    """A private file that several programs can share, because each writes only its own changes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: _Cookies = {}

    @staticmethod
    async def fill(context: BrowserContext, cookies: list[Any]) -> None:
        """One cookie that the browser rejects does not cost the others."""
        try:
            await context.add_cookies(cookies)
        except Error:
            for cookie in cookies:
                with suppress(Error):
                    await context.add_cookies([cookie])

    def load(self) -> list[Mapping[str, object]]:
        self._known = self._stored()
        return list(self._known.values())

    def save(self, cookies: Iterable[Mapping[str, object]]) -> None:
        now = _by_identity(cookies)
        if now == self._known:
            return
        changed = {key: cookie for key, cookie in now.items() if self._known.get(key) != cookie}
        removed = self._known.keys() - now.keys()
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            merged = self._stored() | changed
            self._write([cookie for key, cookie in merged.items() if key not in removed])
        self._known = now

    def _stored(self) -> _Cookies:
        try:
            return _by_identity(json.loads(self._path.read_bytes()))
        except (OSError, ValueError, TypeError, AttributeError):
            return {}  # At worst, the user logs in again.

    def _write(self, cookies: list[Mapping[str, object]]) -> None:
        draft = self._path.with_suffix(".new")
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump(cookies, file)
        draft.replace(self._path)


def _by_identity(cookies: Iterable[Mapping[str, object]]) -> _Cookies:
    fields = ("domain", "path", "name", "partitionKey")
    return {tuple(cookie.get(field) for field in fields): cookie for cookie in cookies}
