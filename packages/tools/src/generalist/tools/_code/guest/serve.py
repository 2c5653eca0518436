"""Taking scripts from the agent, through the kernel or else through the control socket."""

import os
import socket
import sys
from contextlib import suppress

from . import wire
from .interpreter import Interpreter
from .project import Project


def serve(descriptor: int) -> None:
    control = socket.socket(fileno=descriptor)
    control.set_inheritable(False)
    setup, _ = wire.receive(control)
    requests = None
    if setup["connection"]:
        from .kernel import start_kernel  # Only this mode pays for importing ipykernel.

        requests = start_kernel(setup["connection"])
    project = Project(setup["cwd"], setup["overlays"], own_python=setup["own_python"])
    interpreter = Interpreter(setup["cwd"], project)
    control.sendall(wire.READY + bytes(sys.version_info[:3]))
    try:
        while True:
            output, bridge, code = _next_job(control, interpreter)
            if requests:
                code, reply = requests.get()
                reply.set_result(interpreter.run(code, output, bridge))
            else:
                succeeded = interpreter.run(code, output, bridge)
                control.sendall(wire.SUCCEEDED if succeeded else wire.FAILED)
            if not setup["persistent"]:
                break
    finally:
        os._exit(1)  # An ordinary exit would wait for the script's leftover threads.


def _next_job(
    control: socket.socket, interpreter: Interpreter
) -> tuple[int, str | socket.socket, str]:
    """The descriptor to print to, the way to the bridge, and the code unless a kernel has it."""
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, 1, 2)
        if request != wire.LIST_VARIABLES:
            break
        # The agent hangs up once it has read enough.
        with suppress(OSError), socket.socket(fileno=descriptors[0]) as asker:
            asker.sendall(interpreter.variables().encode(errors="replace"))
    output, *door = descriptors
    for descriptor in (output, *door):
        os.set_inheritable(descriptor, False)
    job, code = wire.receive(control)
    if job["catalogue"]:
        interpreter.offer(job["catalogue"])
    return output, socket.socket(fileno=door[0]) if door else job["bridge"], code
