# mypy: disable-error-code="no-untyped-call"
"""The Jupyter kernel. It serves from a thread, and leaves the main thread to scripts.

There they can be interrupted, handle signals and call `asyncio.run`, as in any Python program.
"""

import asyncio
import os
import threading
import traceback
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

import zmq
from ipykernel.iostream import IOPubThread
from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel
from IPython.core.profiledir import ProfileDir

_requests: SimpleQueue[tuple[str, Future[bool]]] = SimpleQueue()


class _ScriptKernel(Kernel):
    """Hands each request's code to the main thread, and waits to hear whether it succeeded."""

    implementation = "generalist"
    # ipykernel pauses after each script for output on IOPub, where ours never goes. The setting
    # has no public name. If this one goes, the only cost is half a millisecond a script.
    _execute_sleep = 0.0

    async def do_execute(self, code: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        reply: Future[bool] = Future()
        _requests.put((code, reply))
        succeeded = await asyncio.wrap_future(reply)
        return {"status": "ok" if succeeded else "error", "execution_count": self.execution_count}

    def pre_handler_hook(self) -> None:
        """Signals are the main thread's business."""

    def post_handler_hook(self) -> None:
        """Signals are the main thread's business."""


class _App(IPKernelApp):
    def init_iopub(self, context: "zmq.Context[Any]") -> None:
        """As ipykernel does, but without the TCP port that it opens for forked children."""
        publisher = context.socket(zmq.XPUB)
        publisher.bind(f"ipc://{self.ip}-{self.iopub_port}")
        self.iopub_thread = IOPubThread(publisher, pipe=False, session=self.session)
        self.iopub_thread.start()
        self.iopub_socket = self.iopub_thread.background_socket


def start_kernel(connection: dict[str, Any]) -> SimpleQueue[tuple[str, Future[bool]]]:
    """Start listening, and return the queue of code to run, each with a future for its success."""
    listening = threading.Event()
    threading.Thread(target=_serve, args=(connection, listening), daemon=True).start()
    listening.wait()
    return _requests


def _serve(connection: dict[str, Any], listening: threading.Event) -> None:
    try:
        asyncio.set_event_loop(asyncio.new_event_loop())
        app = _app(connection)
        listening.set()
        app.start()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _app(connection: dict[str, Any]) -> IPKernelApp:
    # These steps replace `initialize`, which would read the user's IPython profile and take
    # over the streams.
    app = _App.instance(
        kernel_class=_ScriptKernel,
        profile_dir=ProfileDir(),
        outstream_class=None,
        log_level="CRITICAL",
    )
    app.load_connection_info(connection)  # type: ignore[arg-type]
    app.init_sockets()
    app.log_connection_info()
    app.init_io()
    app.reset_io()
    app.init_kernel()
    return app
