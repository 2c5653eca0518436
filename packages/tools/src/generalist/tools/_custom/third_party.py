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


class ThirdPartyError(GeneralistError):
    """A hook or an extension went wrong. `__cause__` is what it raised, if it raised."""


@contextmanager
def catching_everything() -> Iterator[None]:
    """Turn whatever the block raises into a `ThirdPartyError`, even `SystemExit`.

    Only the user's own interruption passes through: Ctrl+C, or the cancellation of this task.
    """
    try:
        yield
    except (ThirdPartyError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        if isinstance(error, asyncio.CancelledError) and _is_cancelling():
            raise
        raise ThirdPartyError(one_line(_describe(error), 500)) from error


async def run_in_daemon_thread(function: Callable[[], _T]) -> _T:
    """Call a function in a thread. Raises `ThirdPartyError`.

    Unlike `asyncio.to_thread`, this lets the program exit while the function is still running.
    """
    result: Future[_T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            with catching_everything():
                result.set_result(function())
        except ThirdPartyError as error:
            result.set_exception(error)
        except BaseException as error:
            result.set_exception(ThirdPartyError(repr(error)))

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


def _describe(error: BaseException) -> str:
    """Our own errors explain themselves. Any other is named by its type as well."""
    if isinstance(error, GeneralistError):
        return str(error)
    kind = type(error).__name__
    return f"{kind}: {error}" if str(error) else kind


def _is_cancelling() -> bool:
    try:
        task = asyncio.current_task()
    except RuntimeError:
        return False
    return bool(task and task.cancelling())
