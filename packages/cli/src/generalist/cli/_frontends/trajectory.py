"""Events as JSON, one a line: what `run --json` prints, and what a trajectory file holds."""

import json
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from generalist.cli._config.options import UsageError
from generalist.cli._console.output import complain
from generalist.core import Event, from_json
from generalist.core._internal import JsonObject

_TRAJECTORY_VERSION = 1
_LONGEST_LINE = 64 * 1024 * 1024


def event_line(event: Event) -> str:
    # Escaping all but ASCII also keeps C1 controls away from a terminal.
    return json.dumps(event.to_json()) + "\n"


class TrajectoryWriter:
    """An event listener that writes a file: a header, then each event with its time."""

    def __init__(self, path: str, system_prompt: str, mask: Callable[[str], str]) -> None:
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
        self._mask = mask
        self._start = time.monotonic()
        header = {"type": "trajectory", "version": _TRAJECTORY_VERSION, "started": time.time()}
        self._write({**header, "system": system_prompt})

    def __call__(self, event: Event) -> None:
        self._write({**event.to_json(), "at": round(time.monotonic() - self._start, 3)})

    def close(self) -> None:
        with suppress(OSError):  # The write that failed has been reported.
            self._file.close()

    def _write(self, record: JsonObject) -> None:
        if self._file.closed:
            return
        try:
            self._file.write(self._mask(json.dumps(record)) + "\n")
        except OSError as error:
            complain(f"The trajectory in {self._path} stops here: {error.strerror}.")
            self.close()


def read_trajectory(path: Path) -> Iterator[tuple[float, Event]]:
    """Each event with its time. One that cannot be read is skipped, with a warning."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        lines = enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1)
        filled = ((number, line) for number, line in lines if line.strip())
        _, header = next(filled, (0, b""))
        _check_header(path, header)
        for number, line in filled:
            try:
                record = json.loads(line.decode(), object_hook=_with_empty_images)
                event = from_json(Event, record)
                if type(event) is not Event:  # A bare one is of a type that we do not know.
                    yield float(record["at"]), event
            except (ValueError, LookupError, TypeError, RecursionError):
                complain(f"{path}, line {number} is damaged, and is skipped.")


def _check_header(path: Path, line: bytes) -> None:
    header = None
    with suppress(ValueError, RecursionError):
        header = json.loads(line.decode())
    match header:
        case {"type": "trajectory", "version": int(version)} if version > _TRAJECTORY_VERSION:
            raise UsageError(f"{path} is from a newer version of generalist. Upgrade to open it.")
        case {"type": "trajectory", "version": int()}:
            return
    raise UsageError(f"{path} is not a trajectory. `run --record-trajectory FILE` writes one.")


def _with_empty_images(fields: JsonObject) -> JsonObject:
    """Only their names were recorded."""
    return {"data": ""} | fields if fields.keys() >= {"name", "media_type"} else fields
