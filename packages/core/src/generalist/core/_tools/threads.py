"""Blocking work that nobody need wait for at exit."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future


async def in_daemon_thread(function: Callable[[], object]) -> object:
    """Unlike `to_thread`, this lets the program exit while the function is still running."""
    result: Future[object] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function())
        except Exception as error:
            result.set_exception(error)
        except BaseException as error:  # such as `sys.exit`, which must end only this call
            result.set_exception(RuntimeError(f"It ended with {error!r}"))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(result)
