"""Serving one script's calls to tools. Nothing that arrives here is trusted."""

import asyncio
import base64
import json
import socket
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from generalist.core import Image, PermissionDenied, Step, Tool, ToolContext, ToolError, ToolSpec
from generalist.core._internal import lazy_regex, note_step, one_line
from generalist.host import frames
from generalist.tools._code.guest import protocol
from generalist.tools._code.guest.command_output import CommandOutput
from generalist.tools._result_parts import ResultParts, collecting_parts
from generalist.tools._visits import note_command, note_paths

_MOST_CONNECTIONS = 512
_MISSING_MODULE = lazy_regex(r"No module named '?([\w.]+)")
_SEARCHED_ENDING = 4_000
# The start of every call is on the script's clock, so that an endless loop of calls times out.
_SECONDS_COUNTED = 0.1


class Bridge:
    """A Unix socket that lasts as long as one script, and takes each call through the gate.

    Inside `async with`, `endpoint` is what the script needs to reach it. That is usually `address`.
    A sandboxed script cannot connect to anything, so its bridge has no address. It inherits one end
    of a socket pair instead, and each byte that it sends there is answered with a new connection.
    """

    def __init__(
        self, address: Path | None, tools: Mapping[str, Tool], context: ToolContext
    ) -> None:
        self._address = address
        self._scripts_end: socket.socket | None = None
        self._loop = asyncio.get_running_loop()
        self.denied: asyncio.Future[str] = self._loop.create_future()
        """The gate's words, once it has denied a call."""
        self.failed_commands = 0
        self.last_failure = ""
        """The note on the latest command that failed, which the script may not have printed."""
        self.missing_module = ""
        """The module that the latest failed command could not import, if that is why it failed."""
        self._tools = tools
        self._context = context
        self._remarked_on: set[str] = set()
        self._connections: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        if self._address:
            address = str(self._address)
            self._listener = socket.create_server(address, family=socket.AF_UNIX, backlog=128)
            self.endpoint: Path | int = self._address
        else:
            self._listener, self._scripts_end = socket.socketpair()
            self.endpoint = self._scripts_end.fileno()
        self._listener.setblocking(False)
        self._loop.add_reader(self._listener, self._accept)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.close()
        if self._scripts_end:
            self._scripts_end.close()
        if self._connections:
            await asyncio.wait(self._connections)

    def close(self) -> None:
        """Cancel the calls in flight, and take no more."""
        if self._listener.fileno() == -1:
            return
        self._loop.remove_reader(self._listener)
        self._listener.close()
        if self._address:
            with suppress(OSError):
                self._address.unlink()
        for task in self._connections:
            task.cancel()

    def _accept(self) -> None:
        theirs = None
        try:
            if self._scripts_end:
                connection, theirs = self._hand_out_connection()
            else:
                connection, _ = self._listener.accept()
        except OSError:
            return
        both_ends = ExitStack()
        both_ends.enter_context(connection)
        if theirs:
            both_ends.enter_context(theirs)
        if len(self._connections) >= _MOST_CONNECTIONS:
            both_ends.close()
            return
        connection.setblocking(False)
        task = asyncio.create_task(self._serve(connection, theirs))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: both_ends.close())

    def _hand_out_connection(self) -> tuple[socket.socket, socket.socket]:
        if not self._listener.recv(1):
            self._loop.remove_reader(self._listener)
            raise ConnectionError("The script has closed its end.")
        ours, theirs = socket.socketpair()
        try:
            socket.send_fds(self._listener, [b"."], [theirs.fileno()])
        except OSError:
            theirs.close()  # Ours now reads as closed.
        return ours, theirs

    async def _serve(self, connection: socket.socket, theirs: socket.socket | None) -> None:
        """Answer one connection's calls. `theirs` is our copy of its other end, if we sent that.

        macOS may discard a socket that nobody holds while it is on its way, so the copy is kept
        until the script shows that it has arrived.
        """
        read_exactly = partial(self._read_exactly, connection)
        # Whatever breaks the protocol loses its connection.
        with suppress(OSError, ValueError, RecursionError):
            if theirs:
                with theirs:
                    await self._wait_for_data(connection)
            while True:
                request, _ = await frames.receive_async(read_exactly, protocol.LARGEST_CALL)
                for part in filter(None, await self._answer(request)):
                    await self._loop.sock_sendall(connection, part)
                await asyncio.sleep(0)  # Nothing above is sure to let other tasks run.

    async def _wait_for_data(self, connection: socket.socket) -> None:
        readable = asyncio.Event()
        self._loop.add_reader(connection, readable.set)
        try:
            await readable.wait()
        finally:
            self._loop.remove_reader(connection)

    async def _read_exactly(self, connection: socket.socket, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            piece = await self._loop.sock_recv(connection, min(size - len(data), 1 << 20))
            if not piece:
                raise ConnectionError("The connection closed.")
            data += piece
        return data

    async def _answer(self, request: object) -> tuple[bytes, bytes]:
        try:
            with collecting_parts() as collected:
                value = await self._call(request)
        except PermissionDenied as denial:
            if not self.denied.done():
                self.denied.set_result(str(denial))
            return protocol.pack({"kind": "denied"}, str(denial))
        except ToolError as error:
            return protocol.pack({"kind": "error"}, str(error))
        if isinstance(value, CommandOutput) and value.exit_code:
            self.failed_commands += 1
            self.last_failure = value.note
            missing = _MISSING_MODULE.search(value[-_SEARCHED_ENDING:])
            self.missing_module = missing[1] if missing else ""
        # A subagent's own calls are collected too.
        if collected and isinstance(request, dict) and collected[-1].tool == request["name"]:
            return self._pack_with_parts(value, collected[-1])
        return _pack_value(value)

    def _pack_with_parts(self, value: object, parts: ResultParts) -> tuple[bytes, bytes]:
        if parts.text_says_more and parts.tool not in self._remarked_on:
            self._remarked_on.add(parts.tool)
            start = json.dumps(one_line(parts.text, 200), ensure_ascii=False)
            where = 'tools.last_mcp_result()["text"] in the thread that called'
            if isinstance(value, dict):
                where = f"the result's .text, or {where}"
            self._context.remark(f"{parts.tool} also gave text: {where}. It began: {start}")
        fields = {
            "kind": "parts",
            "value": value,
            "structured": parts.structured,
            "text_says_more": parts.text_says_more,
        }
        return protocol.pack(fields, parts.text)

    async def _call(self, request: Any) -> object:
        match request:
            case {"name": str(name), "arguments": dict(arguments)} if name in self._tools:
                return await self._run(self._tools[name], arguments)
            case {"name": str(name), "image": str(data)}:
                self._context.show(await asyncio.to_thread(_image, data, name))
                return None
            case {"steps": list(steps)}:
                _note_steps(self._context, steps)
                return None
            case {"paths": list(paths), "commands": list(commands)}:
                _note_visits(paths, commands)
                return None
        raise ToolError("That tool is no longer offered, or never was. dir(tools) lists them.")

    async def _run(self, tool: Tool, arguments: dict[str, Any]) -> object:
        """Call a tool, with the script's clock stopped if the tool limits its own time."""
        with ExitStack() as stack:
            if _has_timeout(tool.spec):
                waiting = self._context.waiting()
                stop_clock = self._loop.call_later(_SECONDS_COUNTED, stack.enter_context, waiting)
                stack.callback(stop_clock.cancel)
            return await self._context.call(tool, arguments)


def _note_steps(context: ToolContext, steps: list[object]) -> None:
    for each in steps:
        match each:
            case {"read": str(path)}:
                note_step(context, Step("read", "", path))
            case {"command": str(command), "status": int(status), "output": str(output)}:
                step = Step("command", "", command, "error" if status else "ok", status, output)
                note_step(context, step)


def _note_visits(paths: list[object], commands: list[object]) -> None:
    note_paths(path for path in paths if isinstance(path, str))
    for each in commands:
        match each:
            case [str(folder), str(command)]:
                note_command(folder, command)


def _has_timeout(spec: ToolSpec) -> bool:
    properties = spec.parameters.get("properties")
    return spec.has_timeout or (isinstance(properties, dict) and "timeout" in properties)


def _image(data: str, name: str) -> Image:
    try:
        return Image.from_bytes(base64.b64decode(data, validate=True), name)
    except ValueError as error:
        raise ToolError(f"An image is not shown: {error}.") from None


def _pack_value(value: object) -> tuple[bytes, bytes]:
    if isinstance(value, CommandOutput):
        fields = {"kind": "command", "exit_code": value.exit_code, "note": value.note}
        return protocol.pack(fields, value)
    if isinstance(value, str):
        return protocol.pack({"kind": "text"}, value)
    return protocol.pack({"kind": "json", "value": value})
