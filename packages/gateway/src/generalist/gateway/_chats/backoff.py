"""Trying a platform again, less and less often."""

import asyncio
import random
from collections.abc import Callable

from generalist.core import GeneralistError

_FIRST_SECONDS = 1.0
_LONGEST_SECONDS = 300.0
_LONGEST_ASKED = 3600.0


class Backoff:
    def __init__(self) -> None:
        self._seconds = _FIRST_SECONDS

    async def after(self, error: Exception, say: Callable[[str], None]) -> None:
        asked = min(getattr(error, "retry_after", 0), _LONGEST_ASKED)
        seconds = max(asked, self._seconds * random.uniform(0.75, 1))
        self._seconds = min(self._seconds * 2, _LONGEST_SECONDS)
        say(f"{describe(error)} Trying again in {seconds:.0f} s.")
        await asyncio.sleep(seconds)


def describe(error: Exception) -> str:
    text = str(error) if isinstance(error, GeneralistError) else f"{type(error).__name__}: {error}"
    return f"{text.rstrip('.: ')}."
