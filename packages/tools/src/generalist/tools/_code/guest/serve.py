"""Taking scripts from the agent, through the kernel or else through the control socket."""

import gc
import os
import socket
import sys
from contextlib import suppress

from . import protocol
from .imports import ProjectImporter
from .interpreter import Interpreter


def serve(descriptor: int) -> None:
    """Run scripts until the agent closes the control socket. It never returns."""
    control = socket.socket(fileno=descriptor)
    control.set_inheritable(False)
    setup, _ = protocol.receive(control)
    requests = None
    if setup["connection"]:
        from .kernel import start_kernel  # Only this mode pays for importing ipykernel.

        requests = start_kernel(setup["connection"])
    importer = ProjectImporter(setup["cwd"], setup["overlays"], own_python=setup["own_python"])
    interpreter = Interpreter(setup["cwd"], importer)
    gc.freeze()  # Later collections need not look at all that has been imported.
    gc.enable()
    control.sendall(protocol.READY + bytes(sys.version_info[:3]))
    try:
        while True:
            output, bridge, code = _next_script(control, interpreter)
            if requests:
                code, reply = requests.get()
                reply.set_result(interpreter.run(code, output, bridge))
            else:
                succeeded = interpreter.run(code, output, bridge)
                control.sendall(protocol.SUCCEEDED if succeeded else protocol.FAILED)
            if not setup["persistent"]:
                break
    finally:
        os._exit(1)  # An ordinary exit would wait for the script's leftover threads.


def _next_script(
    control: socket.socket, interpreter: Interpreter
) -> tuple[int, str | socket.socket, str]:
    """The descriptor to print to, the way to the bridge, and the code unless a kernel has it."""
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, 1, 2)
        if request != protocol.LIST_VARIABLES:
            break
        # The agent hangs up once it has read enough.
        with suppress(OSError), socket.socket(fileno=descriptors[0]) as asker:
            asker.sendall(interpreter.variables().encode(errors="replace"))
            asker.shutdown(socket.SHUT_WR)  # Closing would not do: the agent holds this end too.
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    details, code = protocol.receive(control)
    if details["catalogue"]:
        interpreter.offer(details["catalogue"])
    output = descriptors[0]
    if len(descriptors) > 1:  # In the sandbox, the bridge is a socket and has no address.
        return output, socket.socket(fileno=descriptors[1]), code
    return output, details["bridge"], code
