"""What a program sees of a run: events as JSON, one a line."""

import json
import os
import stat
import time
from contextlib import suppress

from generalist.cli._arguments import UsageError
from generalist.cli._failure import complain
from generalist.core import Agent, Event, JsonObject

_TRAJECTORY_VERSION = 1


def event_line(event: Event) -> str:
    # Escaping all but ASCII also keeps C1 controls away from a terminal.
    return json.dumps(event.to_json()) + "\n"


class Trajectory:
    """An event listener that writes a file: a header, then each event with its time."""

    def __init__(self, path: str, agent: Agent) -> None:
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.fchmod(descriptor, 0o600)
        except OSError as error:
            raise UsageError(
                f"Cannot write the trajectory to {path}: {error.strerror}. Choose another file."
            ) from None
        self._file = os.fdopen(descriptor, "w", buffering=1)
        self._path = path
        self._redactor = agent.gate.redactor()
        self._start = time.monotonic()
        header = {"type": "trajectory", "version": _TRAJECTORY_VERSION, "started": time.time()}
        self._write({**header, "system": agent.system})

    def __call__(self, event: Event) -> None:
        self._write({**event.to_json(), "at": round(time.monotonic() - self._start, 3)})

    def close(self) -> None:
        with suppress(OSError):  # the write that failed has been reported
            self._file.close()

    def _write(self, record: JsonObject) -> None:
        if self._file.closed:
            return
        try:
            self._file.write(self._redactor.mask(json.dumps(record)) + "\n")
        except OSError as error:
            complain(f"The trajectory in {self._path} stops here: {error.strerror}.")
            self.close()
