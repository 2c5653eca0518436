"""One running sandbox on Linux, as seen from outside. `inside/server.py` is the other end."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from generalist.host import frames
from generalist.host.files import output_text
from generalist.host.processes.group import Launch
from generalist.host.sandbox import bubblewrap
from generalist.host.sandbox.inside import landlock, mounter, server
from generalist.host.sandbox.layout import Layout
from generalist.host.writable import way_into_writable

_TIMEOUT = 20
_LONGEST_ANSWER = 1 << 22
_LOW_PROCESS_IDS_SINCE = (6, 14)
"""Before this version of Linux, the limit on process ids is one for the whole machine."""
_CALL_MAIN = (
    "import sys; sys.path.append(sys.argv[1]); "
    "__import__(sys.argv[2], fromlist=['main']).main(*sys.argv[3:])"
)


class SandboxedProcess:
    """A program that runs inside. It is not our child, so the server tells us of its end."""

    def __init__(self, pid: int, channel: socket.socket, on_end: Callable[[], None]) -> None:
        self.pid = pid
        self.returncode: int | None = None
        self._channel = channel
        self._on_end = on_end

    def wait(self) -> int:
        status = -signal.SIGKILL.value  # That is how it ended, if the whole sandbox has.
        with self._channel, suppress(OSError):
            self._channel.settimeout(None)
            status = frames.receive(self._channel, _LONGEST_ANSWER)[0]["status"]
        self.returncode = status
        self._on_end()
        return status


class Instance:
    """Starts bubblewrap with our server in it, and passes requests to that.

    Any thread may use it. Every method blocks, for about a millisecond unless it says otherwise,
    and can raise `OSError`. Making one takes about a tenth of a second.
    """

    def __init__(self, program: str, layout: Layout) -> None:
        self._lock = threading.RLock()
        self._layout: Layout | None = None
        self._wanted = bubblewrap.mounts(layout)
        self._mounted = {path: each for path, each in self._wanted.items() if os.path.lexists(path)}
        self._running = 0
        self._is_retired = False
        self._network_failures: dict[str, int] = {}
        with ExitStack() as held, tempfile.TemporaryFile() as errors:
            self._control, theirs = socket.socketpair()
            with theirs:
                held.enter_context(self._control)
                self._process = _start_bubblewrap(program, layout, theirs.fileno(), errors.fileno())
            held.callback(self._wait_for_exit)
            try:
                _, (self._root, self._namespace) = self._request("describe")
            except OSError as error:
                said = output_text(os.pread(errors.fileno(), 2_000, 0)).strip()
                raise OSError(said.rpartition("\n")[2] or str(error)) from None
            held.callback(os.close, self._root)
            held.callback(os.close, self._namespace)
            self.update(layout)
            self._try_a_write()
            self._held = held.pop_all()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def update(self, layout: Layout) -> None:
        """Bring the rules and mounts up to date, also for what runs. A new mount takes 30 ms."""
        with self._lock:
            if layout is not self._layout:
                self._request(
                    "set_rules",
                    folders=_texts(layout.writable),
                    guards=list(layout.guards),
                    fixed=_texts(layout.fixed),
                    sealed=_texts(layout.sealed),
                )
                self._layout = layout
                self._wanted = bubblewrap.mounts(layout)
            if missing := self._missing_mounts():
                self._mount(missing)

    def start(self, launch: Launch) -> SandboxedProcess:
        with ExitStack() as stack:
            source = launch.input
            if source == subprocess.DEVNULL:
                source = stack.enter_context(open(os.devnull, "rb")).fileno()  # noqa: PTH123
            streams = (source, launch.output, launch.output)
            channel = stack.enter_context(self._open_channel(*streams, *launch.descriptors))
            request = {
                "action": "start",
                "command": _texts(launch.command),
                "cwd": str(launch.cwd),
                "environment": dict(launch.environment),
                "numbers": [0, 1, 2, *launch.descriptors],
            }
            _, (process,) = _exchange(channel, request)
            stack.callback(os.close, process)
            pid = _pid_of(process)
            channel.sendall(b".")
            with self._lock:
                self._running += 1
            return SandboxedProcess(pid, channel.dup(), self._count_end)

    def new_socket(self, family: int) -> socket.socket:
        _, (descriptor,) = self._request("new_socket", family=family)
        return socket.socket(fileno=descriptor)

    def take_reports(self) -> list[dict[str, Any]]:
        """What the supervisor has refused, or warns of, since the last time."""
        with self._lock:
            answer, _ = self._request("report")
            reports: list[dict[str, Any]] = answer["reports"]
            for kind, count in answer["failures"].items():
                if count > self._network_failures.get(kind, 0):
                    reports.append({"kind": kind})
            self._network_failures = answer["failures"]
        return reports

    def is_nearly_full(self) -> bool:
        """Whether the limit on processes is near. Some will have ended since one was refused."""
        return bool(self._request("count_tasks")[0]["count"] > server.MOST_TASKS * 0.75)

    def retire(self) -> None:
        """Close as soon as the programs that were started here have ended."""
        with self._lock:
            self._is_retired = True
            if not self._running:
                self.close()

    def close(self) -> None:
        """End all that runs inside, and wait for that."""
        with self._lock:
            self._held.close()

    def _try_a_write(self) -> None:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            command = ["/bin/sh", "-c", ": > /dev/null"]
            launch = Launch(command, Path("/"), {}, subprocess.DEVNULL, nowhere.fileno())
            if self.start(launch).wait():
                raise OSError("the supervisor could not answer a command's write")

    def _count_end(self) -> None:
        with self._lock:
            self._running -= 1
            if self._is_retired:
                self.retire()

    def _wait_for_exit(self) -> None:
        self._control.close()
        try:
            self._process.wait(_TIMEOUT)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _open_channel(self, *descriptors: int) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs, ExitStack() as on_failure:
            on_failure.enter_context(ours).settimeout(_TIMEOUT)
            socket.send_fds(self._control, [b"."], [theirs.fileno(), *descriptors])
            on_failure.pop_all()
        return ours

    def _request(self, action: str, **fields: Any) -> tuple[dict[str, Any], list[int]]:
        with self._open_channel() as channel:
            return _exchange(channel, {"action": action, **fields})

    def _missing_mounts(self) -> dict[Path, bubblewrap.Mount]:
        """A mount is lost when its file is replaced from outside, as editors do when they save."""
        missing: dict[Path, bubblewrap.Mount] = {}
        for path, access in self._wanted.items():
            name = str(path)
            outside = _identity(name)
            if not outside:
                continue
            is_shown = outside == _identity(name[1:], self._root)
            is_right = self._mounted.get(path) == access and is_shown == (
                access in ("read", "write")
            )
            if not is_right or (missing and not missing.keys().isdisjoint(path.parents)):
                missing[path] = access
        return missing

    def _mount(self, missing: dict[Path, bubblewrap.Mount]) -> None:
        ran = subprocess.run(
            _python_command(mounter.__name__, str(self._namespace)),
            input=json.dumps([(str(path), access) for path, access in missing.items()]).encode(),
            cwd="/",
            env=_loader_variables(),
            pass_fds=[self._namespace],
            capture_output=True,
            start_new_session=True,
            check=False,
        )
        if ran.returncode:
            raise OSError(output_text(ran.stderr).strip().rpartition("\n")[2])
        self._mounted |= missing


def _start_bubblewrap(
    program: str, layout: Layout, control: int, errors: int
) -> "subprocess.Popen[bytes]":
    with ExitStack() as stack:
        wrap = bubblewrap.Bubblewrap(layout, stack)
        options = wrap.options()
        descriptors = [control]
        arguments = [str(control), str(landlock.version()), "1" if layout.sealed else "0"]
        version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        if sys.platform == "linux" and os.getuid() == 0 and version >= _LOW_PROCESS_IDS_SINCE:
            descriptors.append(os.open("/proc/sys/kernel", os.O_PATH))
            stack.callback(os.close, descriptors[-1])
            arguments.append(str(descriptors[-1]))
        return subprocess.Popen(
            [program, *options, "--", *_python_command(server.__name__, *arguments)],
            cwd="/",
            env=_loader_variables(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            pass_fds=[*descriptors, *wrap.descriptors],
            start_new_session=True,
        )


def _python_command(module: str, *arguments: str) -> list[str]:
    """Our Python, with no site packages, calling `main` in one of our modules."""
    packages = str(Path(frames.__file__).parents[2])
    options = ("-I", "-S", "-B", "-X", "utf8")
    return [sys.executable, *options, "-c", _CALL_MAIN, packages, module, *arguments]


def _loader_variables() -> dict[str, str]:
    """Some Pythons need LD_LIBRARY_PATH. Our programs must load no library that a command made."""
    entries = map(Path, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    kept = [path for path in entries if path.is_absolute() and not way_into_writable(path)]
    return {"LD_LIBRARY_PATH": os.pathsep.join(_texts(kept))} if kept else {}


def _exchange(channel: socket.socket, request: dict[str, Any]) -> tuple[dict[str, Any], list[int]]:
    frames.send(channel, request)
    _, descriptors, _, _ = socket.recv_fds(channel, 1, server.MOST_DESCRIPTORS)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    answer, _ = frames.receive(channel, _LONGEST_ANSWER)
    if "error" in answer:
        raise OSError(*answer["error"])
    return answer, descriptors


def _pid_of(process: int) -> int:
    """The id that a process has outside. We are given a descriptor, since it has another inside."""
    details = Path(f"/proc/self/fdinfo/{process}").read_text()
    return int(details.partition("\nPid:")[2].split()[0])


def _identity(path: str, within: int | None = None) -> tuple[int, int] | None:
    try:
        status = os.lstat(path, dir_fd=within)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _texts(items: Iterable[object]) -> list[str]:
    return [str(item) for item in items]
