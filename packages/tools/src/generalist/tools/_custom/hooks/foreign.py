"""Calling Python that somebody else wrote, which may raise anything at all."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from generalist.core import GeneralistError
from generalist.core._internal import one_line

_T = TypeVar("_T")


class Broken(GeneralistError):
    """A hook or an extension went wrong. `__cause__` is what it raised, if it raised."""


@contextmanager
def contained() -> Iterator[None]:
    """Turn everything but the user's own interruption into `Broken`, `SystemExit` included."""
    try:
        yield
    except (Broken, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        if isinstance(error, asyncio.CancelledError) and _is_cancelling():
            raise
        kind = "" if isinstance(error, GeneralistError) else type(error).__name__
        raise Broken(one_line(": ".join(filter(None, [kind, str(error)])), 500)) from error


async def in_thread(function: Callable[[], _T]) -> _T:
    """Raises `Broken`. Unlike `to_thread`, this lets the program exit while the function runs."""
    result: Future[_T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            with contained():
                result.set_result(function())
        except BaseException as error:
            result.set_exception(error if isinstance(error, Broken) else Broken(repr(error)))

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


def _is_cancelling() -> bool:
    try:
        task = asyncio.current_task()
    except RuntimeError:
        return False
    return bool(task and task.cancelling())
