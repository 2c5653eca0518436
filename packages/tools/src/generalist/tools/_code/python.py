"""The Python that runs scripts: starting it, replacing it, and ending it."""

import asyncio
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from generalist.core import ToolError
from generalist.host.processes.group import ProcessGroup
from generalist.host.sandbox.sandbox import Sandbox
from generalist.tools._code.interpreter import find_interpreter
from generalist.tools._code.settings import KernelSettings
from generalist.tools._code.worker import Worker

# A socket's path holds about 104 bytes, and our names below the temporary folder take up to 50.
_LONGEST_TEMPORARY_PATH = 50


class Python:
    """Starts a worker when one is needed. Hold `turn` while using it."""

    def __init__(
        self,
        cwd: Path,
        environment: Mapping[str, str],
        settings: KernelSettings,
        sandbox: Sandbox | None,
    ) -> None:
        self.sandbox = sandbox
        self.cwd = cwd
        self.environment = environment
        self.settings = settings
        self.overlays: Path | None = None
        """Where installed libraries are, in a folder for each kind of interpreter."""
        self.turn = asyncio.Lock()
        self.worker: Worker | None = None
        self.loss_untold = False
        """Variables were lost, and the model does not know yet."""
        self._home: tuple[ProcessGroup, Path] | None = None
        if sandbox and settings.python:
            with suppress(ToolError):  # `install` runs this interpreter outside the fence.
                sandbox.protect(_installation(Path(self.interpreter())))

    def interpreter(self) -> str:
        return find_interpreter(self.settings.python, self.cwd, self.environment)

    def warm_up(self) -> None:
        # The project's interpreter is the project's code, which must wait for the gate.
        if not (self.turn.locked() or self.settings.python):
            with suppress(OSError, ToolError):  # `ready` tries again, and reports it.
                self._launch()

    async def ready(self) -> tuple[ProcessGroup, Path, Worker]:
        """A live worker, with its group and their private folder."""
        died = self.worker and not self.worker.process.running
        if died or (self._home and not self._home[1].is_dir()):
            await self.shut_down()
        try:
            group, folder, worker = self._launch()
            await worker.ready()
            if (
                self.sandbox
                and worker.fenced
                and await asyncio.to_thread(self.sandbox.has_gaps, worker.process)
            ):
                await self.shut_down()
                group, folder, worker = self._launch()
                await worker.ready()
        except Exception:
            await self.shut_down()
            raise
        return group, folder, worker

    async def finish_script(self) -> None:
        if (worker := self.worker) and worker.scripts and not self.settings.persistent:
            self.worker = None
            await worker.aclose()

    async def shut_down(self) -> None:
        home = self._home
        worker = self.worker
        self._home = None
        self.worker = None
        self.loss_untold |= bool(worker and worker.scripts and self.settings.persistent)
        try:
            if home:
                await home[0].aclose()
        finally:
            if worker:
                await worker.aclose()

    def _launch(self) -> tuple[ProcessGroup, Path, Worker]:
        if not self._home:
            folder = _private_folder()
            self._home = ProcessGroup(self.environment, folder, self.sandbox), folder
        if not self.worker:
            fenced = bool(self.sandbox and self.sandbox.is_on)
            if fenced and self.overlays:  # Or what is installed later would not show inside.
                self.overlays.parent.mkdir(0o700, parents=True, exist_ok=True)
                self.overlays.mkdir(exist_ok=True)
            self.worker = Worker(
                *self._home,
                self.interpreter(),
                self.cwd,
                self.overlays,
                self.settings,
                fenced=fenced,
            )
        return *self._home, self.worker


def _installation(interpreter: Path) -> Path:
    prefix = interpreter.parent.parent
    return prefix if (prefix / "pyvenv.cfg").exists() else interpreter


def _private_folder() -> Path:
    parent = tempfile.gettempdir()
    fits = len(os.fsencode(parent)) <= _LONGEST_TEMPORARY_PATH
    return Path(tempfile.mkdtemp(prefix="generalist-", dir=parent if fits else "/tmp"))
