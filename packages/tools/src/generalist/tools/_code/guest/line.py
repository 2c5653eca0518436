"""A script's line to the gate, and which script each thread belongs to."""

import contextvars
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import wire
from .command_output import CommandOutput

_CALLS_AT_ONCE = 64
_ENDED = "The script that started this thread or process has ended, so it cannot call tools."


class ToolError(Exception):
    """A tool could not do what was asked."""

    __module__ = "tools"


class PermissionDenied(ToolError):
    """The call was refused, and so is every later call of this script."""

    __module__ = "tools"


class BadArguments(ToolError, TypeError):
    """The arguments do not fit the tool's signature, or cannot be sent."""

    __module__ = "tools"


class Line:
    """Each call in flight has a connection to itself, so threads and forks never mix replies."""

    def __init__(self, entrance: str | socket.socket) -> None:
        """`entrance` is the bridge's address or, in a sandbox, its door."""
        self.closed = False
        self.used = False
        self._entrance = entrance
        self._start_in_this_process()

    def call(self, name: str, arguments: dict[str, Any]) -> object:
        try:
            request, _ = wire.pack({"name": name, "arguments": arguments})
        except (TypeError, ValueError) as error:
            raise BadArguments(f"Bad arguments for {name}: {error}.") from None
        if len(request) > wire.LARGEST_CALL:
            limit = f"{wire.LARGEST_CALL >> 20} MiB"
            raise BadArguments(f"The arguments for {name} are over {limit}. Pass less at a time.")
        self.used = True
        return self._ask(request)

    def show(self, data: str, name: str) -> None:
        """Give the model an image file, in base64."""
        request, _ = wire.pack({"image": data, "name": name})
        if len(request) > wire.LARGEST_CALL:
            raise ToolError("An image is not shown: it is too large, so scale it down.")
        self._ask(request)

    def close(self) -> None:
        self.closed = True
        while self._idle:
            self._idle.pop().close()
        if isinstance(self._entrance, socket.socket):
            self._entrance.close()

    def _ask(self, request: bytes) -> object:
        if self._pid != os.getpid():
            self._start_in_this_process()
        try:
            with self._slots:
                reply, text = self._exchange(request)
        except (ConnectionError, FileNotFoundError):
            raise ToolError(_ENDED) from None
        return _value(reply, text)

    def _start_in_this_process(self) -> None:
        self._idle: list[socket.socket] = []
        self._slots = threading.Semaphore(_CALLS_AT_ONCE)
        self._pid = os.getpid()

    def _exchange(self, request: bytes) -> tuple[dict[str, Any], str]:
        if self.closed:
            raise ToolError(_ENDED)
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = _connect(self._entrance)
        try:
            connection.sendall(request)
            reply = wire.receive(connection)
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return reply


def _connect(entrance: str | socket.socket) -> socket.socket:
    if isinstance(entrance, str):
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(None)  # The script may have set a default.
            connection.connect(entrance)
        except BaseException:
            connection.close()
            raise
        return connection
    entrance.settimeout(None)
    entrance.sendall(b".")
    if not (descriptors := socket.recv_fds(entrance, 1, 1)[1]):
        raise ConnectionError("The door is shut.")
    connection = socket.socket(fileno=descriptors[0])
    connection.settimeout(None)
    connection.set_inheritable(False)
    return connection


def _value(reply: dict[str, Any], text: str) -> object:
    match reply["kind"]:
        case "text":
            return text
        case "command":
            return CommandOutput(text, reply["exit_code"], reply["note"])
        case "json":
            return reply["value"]
        case "denied":
            raise PermissionDenied(text)
        case _:
            raise ToolError(text)


LINE: contextvars.ContextVar[Line | None] = contextvars.ContextVar("line", default=None)


def current_line() -> Line:
    if line := _inherited_line():
        return line
    raise ToolError("This thread belongs to no script. Start it with threading.Thread.")


def is_left_over() -> bool:
    """Whether the code that asks was started by a script that has ended."""
    line = _inherited_line()
    return line is not None and line.closed


def any_left_over() -> bool:
    lines = (getattr(thread, "_tools_line", None) for thread in threading.enumerate())
    return any(line and line.closed for line in lines)


def hand_lines_down() -> None:
    """Give threads and pool jobs the line of whoever starts them.

    What an old script left running then cannot use the permission given to a later one.
    """
    start = threading.Thread.start
    submit = ThreadPoolExecutor.submit

    def start_with_line(thread: threading.Thread) -> None:
        vars(thread)["_tools_line"] = _inherited_line()
        start(thread)

    def submit_with_line(
        pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        line = _inherited_line()

        def run() -> Any:
            LINE.set(line)
            return job(*args, **kwargs)

        return submit(pool, run)

    threading.Thread.start = start_with_line  # type: ignore[assignment,method-assign]
    ThreadPoolExecutor.submit = submit_with_line  # type: ignore[assignment,method-assign]


def _inherited_line() -> Line | None:
    return LINE.get() or getattr(threading.current_thread(), "_tools_line", None)
