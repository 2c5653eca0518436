"""The sandbox's first process, which starts every command in it. `instance.py` is the other end.

So all commands share one localhost, one table of processes and one Landlock domain, and starting
one costs little. Linux keeps them from signalling this process, and ends them all when it ends.

A request is a byte on the control socket, with descriptors. The first is a channel for this
request alone, on which a frame says what is wanted, and another frame answers.
"""

import errno
import fcntl
import os
import queue
import resource
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from generalist.host import frames
from generalist.host.sandbox.inside import landlock, seccomp
from generalist.host.sandbox.inside.supervisor import Supervisor
from generalist.host.sandbox.inside.system_calls import PR_SET_DUMPABLE, system_call

MOST_TASKS = 4096
"""How many processes and threads all the commands can have together."""
MOST_DESCRIPTORS = 32

_NOT_FOUND = 127
_CLONE_FS = 0x200
_SECONDS_TO_EXIT = 0.3


def main(control: str, landlock_version: str, seals: str, kernel_settings: str = "") -> None:
    """The arguments are a descriptor, a version, 1 or 0, and perhaps that of /proc/sys/kernel.

    `seals` says whether the rules may have paths that cannot be deleted.
    """
    os.set_inheritable(int(control), False)
    # The first process gets only those signals from inside that it has a handler for.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _limit_processes(int(kernel_settings) if kernel_settings else None)
    # Otherwise a command could take over the supervisor, by ptrace or through /proc.
    system_call("prctl", PR_SET_DUMPABLE, 0)
    server = Server(_start_supervisor(int(landlock_version), stops_removals=seals == "1"))
    server.serve(socket.socket(fileno=int(control)))
    server.end_commands()


def _limit_processes(kernel_settings: int | None) -> None:
    soft, _ = resource.getrlimit(resource.RLIMIT_NPROC)
    most = MOST_TASKS if soft == resource.RLIM_INFINITY else min(soft, MOST_TASKS)
    resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
    if kernel_settings is not None:
        # Root is exempt from that limit, so its process ids are made to run out instead.
        with suppress(OSError):
            setting = os.open("pid_max", os.O_WRONLY, dir_fd=kernel_settings)
            with os.fdopen(setting, "w") as file:
                file.write(str(MOST_TASKS))
        os.close(kernel_settings)


def _start_supervisor(landlock_version: int, *, stops_removals: bool) -> Supervisor:
    """Start its thread, and then restrict this one, from which the commands inherit."""
    supervisor = Supervisor(carries_out=landlock_version >= landlock.WRITES_SINCE)
    listeners: queue.SimpleQueue[int] = queue.SimpleQueue()

    def supervise() -> None:
        try:
            system_call("unshare", _CLONE_FS)
            supervisor.run(listeners.get())
        finally:
            os._exit(1)  # Without it, every write would wait for ever.

    threading.Thread(target=supervise, daemon=True).start()
    landlock.restrict_this_thread(landlock_version)
    try:
        listeners.put(seccomp.filter_this_thread(landlock_version, stops_removals=stops_removals))
    except OSError as error:
        raise SystemExit(f"No seccomp supervisor can be installed: {error.strerror}") from None
    return supervisor


class Server:
    """Answers requests, each of which names one of the public methods below `serve`."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._channels_by_pid: dict[int, socket.socket] = {}

    def serve(self, control: socket.socket) -> None:
        """Return when the other end has closed, or has died."""
        signals, inlet = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(inlet, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        waiting = select.poll()
        waiting.register(control, select.POLLIN)
        waiting.register(signals, select.POLLIN)
        while True:
            ready = dict(waiting.poll())
            if signals in ready:
                os.read(signals, 4096)
                self._reap()
            if control.fileno() in ready:
                message, descriptors, _, _ = socket.recv_fds(control, 1, MOST_DESCRIPTORS)
                if not message:
                    return
                self._answer(descriptors)

    def end_commands(self) -> None:
        """Give them a moment to remove their lock files. Linux kills the rest as we exit."""
        deadline = time.monotonic() + _SECONDS_TO_EXIT
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGTERM)
        while self._reap() and time.monotonic() < deadline:
            time.sleep(0.005)

    def describe(self, channel: socket.socket, _: Sequence[int]) -> None:
        """Hand out our root folder and mount namespace, by which the mounts can be changed."""
        _reply(channel, {}, os.open("/", os.O_PATH), os.open("/proc/self/ns/mnt", os.O_RDONLY))

    def set_rules(self, channel: socket.socket, _: Sequence[int], **rules: Any) -> None:
        self._supervisor.set_rules(**rules)
        _reply(channel, {})

    def new_socket(self, channel: socket.socket, _: Sequence[int], family: int) -> None:
        _reply(channel, {}, socket.socket(family).detach())

    def report(self, channel: socket.socket, _: Sequence[int]) -> None:
        reports = self._supervisor.take_reports()
        _reply(channel, {"reports": reports, "failures": _network_failures()})

    def count_tasks(self, channel: socket.socket, _: Sequence[int]) -> None:
        count = 0
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                count += len(list((process / "task").iterdir()))
        _reply(channel, {"count": count})

    def start(
        self,
        channel: socket.socket,
        descriptors: Sequence[int],
        command: list[str],
        cwd: str,
        environment: dict[str, str],
        numbers: list[int],
    ) -> None:
        """Start a program that has each descriptor under its number. A second frame has its end."""
        self._supervisor.settle(before_command=True)
        os.chdir(cwd)
        given = dict(zip(numbers, descriptors, strict=True))
        pid = _start_quickly(command, environment, given) or _fork(command, environment, given)
        self._channels_by_pid[pid] = channel.dup()
        _reply(channel, {}, system_call("pidfd_open", pid, 0))
        # It must not be reaped before the other end has looked up the id that it has outside.
        channel.recv(1)

    def _answer(self, descriptors: list[int]) -> None:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        with socket.socket(fileno=descriptors[0]) as channel, suppress(ConnectionError):
            request, _ = frames.receive(channel)
            try:
                getattr(self, request.pop("action"))(channel, descriptors[1:], **request)
            except OSError as error:
                _reply(channel, {"error": [error.errno, error.strerror, error.filename]})
            except ValueError as error:
                _reply(channel, {"error": [errno.EINVAL, str(error)]})
        for descriptor in descriptors[1:]:
            os.close(descriptor)

    def _reap(self) -> bool:
        """Collect the processes that have ended, orphans too, and say whether any are left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if channel := self._channels_by_pid.pop(pid, None):
                self._supervisor.settle()
                with channel, suppress(OSError):
                    frames.send(channel, {"status": os.waitstatus_to_exitcode(status)})


def _reply(channel: socket.socket, fields: dict[str, Any], *descriptors: int) -> None:
    """Send the answer, and close our own copies of its descriptors."""
    try:
        socket.send_fds(channel, [b"."], descriptors)
        frames.send(channel, fields)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _start_quickly(command: list[str], environment: dict[str, str], given: dict[int, int]) -> int:
    """Start a program without copying this process, which is most of what a fork costs.

    It returns 0 if the program needs more than the three streams, or cannot be run.
    """
    if given.keys() != {0, 1, 2}:
        return 0
    try:
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=given[0],
            stdout=given[1],
            stderr=given[2],
            start_new_session=True,
        )
    except (OSError, ValueError):
        return 0
    process.returncode = 0  # Otherwise `subprocess` would collect it, which is for `_reap` to do.
    return process.pid


def _fork(command: list[str], environment: dict[str, str], given: dict[int, int]) -> int:
    has_started, closed_by_exec = os.pipe()
    with open(has_started, "rb") as pipe:
        with open(closed_by_exec, "wb"):
            pid = os.fork()
            if not pid:
                _become(command, environment, given)
        pipe.read()
    return pid


def _become(command: list[str], environment: dict[str, str], given: dict[int, int]) -> NoReturn:
    """In a new process: run the program. `subprocess` cannot choose its descriptors' numbers."""
    try:
        os.setsid()
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        # They are moved out of the way first, so that none is overwritten before it is copied.
        free = max(given) + 1
        moved = {n: fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, free) for n, each in given.items()}
        for wanted, descriptor in moved.items():
            os.dup2(descriptor, wanted)
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        os.write(2, os.fsencode(f"{command[0]} could not be run: {error}\n"))
    finally:
        os._exit(_NOT_FOUND)


def _network_failures() -> dict[str, int]:
    """Linux's counts for the sandbox's network. A datagram that nobody took is usually for DNS."""
    lines = Path("/proc/net/snmp").read_text().splitlines()
    counts: dict[str, str] = {}
    for names, values in zip(lines[::2], lines[1::2], strict=True):
        counts.update(zip(names.split(), values.split(), strict=True))
    no_route = int(counts["OutNoRoutes"]) + int(counts["NoPorts"])
    return {"no route": no_route, "no listener": int(counts["AttemptFails"])}
