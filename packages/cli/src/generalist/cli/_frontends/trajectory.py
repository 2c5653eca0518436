"""What a program sees of a run: events as JSON, one a line."""

import json
import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from generalist import core
from generalist.cli._arguments import UsageError
from generalist.cli._console.output import complain
from generalist.core import Agent, Event
from generalist.core._internal import JsonObject

_TRAJECTORY_VERSION = 1
_LONGEST_LINE = 64 * 1024 * 1024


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


def read_trajectory(path: Path) -> Iterator[tuple[float, Event]]:
    """Each event with its time. One that cannot be read is skipped, with a warning."""
    try:
        file = path.open(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        lines = enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1)
        filled = ((number, line) for number, line in lines if line.strip())
        _check_header(path, next(filled, (0, ""))[1])
        for number, line in filled:
            try:
                record = json.loads(line, object_hook=_with_empty_images)
                if reader := _event_reader(record["type"]):
                    yield float(record["at"]), reader.validate_python(record)
            except (ValueError, LookupError, TypeError, RecursionError):
                complain(f"{path}, line {number} is damaged, and is skipped.")


def _check_header(path: Path, line: str) -> None:
    header = None
    with suppress(ValueError, RecursionError):
        header = json.loads(line)
    match header:
        case {"type": "trajectory", "version": int(version)} if version > _TRAJECTORY_VERSION:
            raise UsageError(f"{path} is from a newer version of generalist. Upgrade to open it.")
        case {"type": "trajectory", "version": int()}:
            return
    raise UsageError(f"{path} is not a trajectory. `run --record-trajectory FILE` writes one.")


def _with_empty_images(fields: JsonObject) -> JsonObject:
    """Only their names were recorded."""
    return {"data": ""} | fields if fields.keys() >= {"name", "media_type"} else fields


@cache
def _event_reader(kind: str) -> TypeAdapter[Event] | None:
    found: Any = getattr(core, kind.title().replace("_", ""), None)
    is_event = isinstance(found, type) and issubclass(found, Event) and found is not Event
    return TypeAdapter(found) if is_event else None
