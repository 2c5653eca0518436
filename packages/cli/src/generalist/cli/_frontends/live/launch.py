"""Starting a session process. This comes before any slow import, so it needs only the stdlib."""

import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

PROGRAM = Path(__file__).with_name("generalist_session.py")
_CHUNK = 65_536
# A program that the process started may still hold the pipe open.
_SECONDS_TO_RELAY = 5


class Launched:
    """A session process that is importing its code, and will then wait to be told what to open.

    It has our variables and directory, and a Unix session of its own with no terminal. Until it
    is ready it reports on stderr why it cannot start. That is our own stderr, unless we
    `relay_stderr`, and then `relay` must be called.
    """

    def __init__(self, *, relay_stderr: bool = False) -> None:
        self._relay: threading.Thread | None = None
        self._is_ours = True
        self.channel, theirs = socket.socketpair()
        directory = ""
        with suppress(OSError):  # The session process explains a directory that has gone.
            directory = str(Path.cwd())
        flags = ["-P", "-E"] if sys.flags.ignore_environment else ["-P"]
        with theirs:
            self.process: subprocess.Popen[bytes] = subprocess.Popen(
                [sys.executable, *flags, str(PROGRAM)],
                # In the project, a relative PYTHONPATH could lead to a module that the agent wrote.
                cwd=os.sep if directory else None,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE if relay_stderr else None,
                start_new_session=True,
            )
        start = {"path": list(map(str, sys.path)), "directory": directory}
        with suppress(OSError):  # If it has died already, its exit status tells of that.
            self.channel.sendall(f"{json.dumps(start)}\n".encode())

    def relay(self, make_way: Callable[[], None]) -> None:
        """Copy what the process prints to our stderr, each time after calling `make_way`."""
        printed = self.process.stderr
        assert printed

        def copy() -> None:
            with printed, suppress(OSError):
                while data := os.read(printed.fileno(), _CHUNK):
                    make_way()
                    sys.stderr.write(data.decode(sys.stderr.encoding or "utf-8", "replace"))
                    sys.stderr.flush()

        self._relay = threading.Thread(target=copy, daemon=True)
        self._relay.start()

    def let_go(self) -> None:
        """From now on, the session's own rules say when it ends."""
        self._is_ours = False
        # It may end while this terminal shows another session, and must not stay a zombie.
        threading.Thread(target=self.process.wait, daemon=True).start()

    def close(self) -> None:
        """Unless it has been let go, end the process, and wait until it has tidied up."""
        if self._is_ours:
            self.process.terminate()
            self.process.wait()
            if self._relay:
                self._relay.join(_SECONDS_TO_RELAY)
        self.channel.close()
