"""Waiting for a background command to print something."""

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from generalist.core import ToolError
from generalist.tools._builtin.background.job import Job

if TYPE_CHECKING:
    from regex import Pattern

_SEARCH_TIMEOUT = 2


async def wait_for_match(job: Job, pattern: str, timeout: float) -> bool:
    """Whether the unread output came to match before the job ended or time ran out."""
    deadline = time.monotonic() + timeout
    compiled = await asyncio.to_thread(_compile, pattern)
    while True:
        change = job.next_change()
        running = job.running
        if await asyncio.to_thread(_matches, compiled, job.unread.peek()):
            return True
        if not running or (left := deadline - time.monotonic()) <= 0:
            return False
        with suppress(TimeoutError):
            await asyncio.wait_for(change.wait(), left)


def _compile(pattern: str) -> "Pattern[str]":
    import regex  # Unlike `re`, it can give up on a search. It is slow to import.

    try:
        return regex.compile(pattern, regex.MULTILINE)
    except regex.error as error:
        raise ToolError(f"wait_for is not a regular expression: {error}. Try re.escape.") from None


def _matches(pattern: "Pattern[str]", text: str) -> bool:
    try:
        return bool(pattern.search(text, concurrent=True, timeout=_SEARCH_TIMEOUT))
    except TimeoutError:
        raise ToolError("wait_for takes too long to match. Use a simpler pattern.") from None
