"""Output for the user to watch, at a rate that a front end can draw."""

import asyncio
from collections.abc import Callable

_INTERVAL = 0.05
_SHOWN_WHOLE = 256_000
_SHOWN_PER_INTERVAL = 1_000


class LiveView:
    """Merges pieces that come close together. Of a flood, it shows only the latest."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._allowance = _SHOWN_WHOLE
        self._waiting = ""
        self._skipped = 0
        self._pause: asyncio.TimerHandle | None = None

    def add(self, text: str) -> None:
        room = max(self._allowance, _SHOWN_PER_INTERVAL)
        self._skipped += max(len(self._waiting) + len(text) - room, 0)
        self._waiting = (self._waiting + text[-room:])[-room:]
        if not self._pause:
            self._tick()

    def close(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._flush()

    def _tick(self) -> None:
        loop = asyncio.get_running_loop()
        self._pause = loop.call_later(_INTERVAL, self._tick) if self._waiting else None
        self._flush()

    def _flush(self) -> None:
        text = self._waiting
        skipped = self._skipped
        self._waiting = ""
        self._skipped = 0
        self._allowance -= len(text)
        if text:
            self._show(f"\n[... {skipped:,} characters not shown ...]\n{text}" if skipped else text)
