"""Taking scripts from the agent: one through the control socket, or many through the kernel."""

import os
import socket
from typing import Any

from . import wire
from .interpreter import Interpreter


def serve(descriptor: int) -> None:
    control = socket.socket(fileno=descriptor)
    control.set_inheritable(False)
    setup, _ = wire.receive(control)
    if setup["connection"]:
        _serve_kernel(control, setup)
    else:
        _serve_once(control, setup)


def _serve_once(control: socket.socket, setup: dict[str, Any]) -> None:
    interpreter = Interpreter(setup["cwd"], setup["catalogue"])
    control.sendall(wire.READY)
    try:
        output, bridge, code = _next_job(control)
        control.sendall(wire.SUCCEEDED if interpreter.run(code, output, bridge) else wire.FAILED)
    finally:
        os._exit(1)  # An ordinary exit would wait for the script's leftover threads.


def _serve_kernel(control: socket.socket, setup: dict[str, Any]) -> None:
    from .kernel import start_kernel  # Only this mode pays for importing ipykernel.

    requests = start_kernel(setup["connection"])
    interpreter = Interpreter(setup["cwd"], setup["catalogue"])
    control.sendall(wire.READY)
    try:
        while True:
            output, bridge, _ = _next_job(control)
            code, reply = requests.get()
            reply.set_result(interpreter.run(code, output, bridge))
    finally:
        os._exit(1)


def _next_job(control: socket.socket) -> tuple[int, str, str]:
    """The descriptor to print to, the bridge's address, and the code unless a kernel has it."""
    _, (output,), _, _ = socket.recv_fds(control, 1, 1)
    os.set_inheritable(output, False)
    job, code = wire.receive(control)
    return output, job["bridge"], code
