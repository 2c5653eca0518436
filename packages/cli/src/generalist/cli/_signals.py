"""Ending in good order when asked to."""

import asyncio
import signal
from collections.abc import Callable


def cancel_on_signals() -> Callable[[], object]:
    """Have SIGINT, SIGTERM and SIGHUP cancel the current task. Returns what they call."""
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as it is under `nohup`
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    return task.cancel
