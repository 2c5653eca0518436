"""A Textual app that ends like any other coroutine: by returning, raising or being cancelled."""

import asyncio
from typing import TypeVar

from textual.app import App
from textual.worker import WorkerFailed

Result = TypeVar("Result")


class TerminalApp(App[Result], inherit_bindings=False):
    ENABLE_COMMAND_PALETTE = False
    crash: Exception | None = None

    async def run_on_terminal(self) -> None:
        # Textual would take a cancellation for an ordinary exit.
        running = asyncio.create_task(self.run_async())
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            self.exit()
            await running
            raise
        if self.crash:
            raise self.crash

    def _handle_exception(self, error: Exception) -> None:
        """Textual's own raises nothing, and prints every local variable, which may hold a key."""
        cause = error.error if isinstance(error, WorkerFailed) else error
        self.crash = self.crash or (cause if isinstance(cause, Exception) else error)
        self.exit(return_code=1)
