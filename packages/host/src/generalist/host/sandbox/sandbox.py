"""The sandbox, as the tools and the session see it."""

import asyncio
import math
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from generalist.core import ConfigError, Extension, Notice, ToolError
from generalist.core._internal import JsonObject, Policy, one_line
from generalist.host.paths import find_outside, real
from generalist.host.processes.family import Family, Launch
from generalist.host.sandbox import bubblewrap, seatbelt, seccomp
from generalist.host.sandbox.credentials import without_credentials
from generalist.host.sandbox.layout import Layout
from generalist.host.sandbox.newcomers import Newcomers
from generalist.host.sandbox.planner import Planner

_TRIAL_TIMEOUT = 20
_SECONDS_A_SURVEY_LASTS = 1  # Surveying a large project costs far more than reading a file.
_PLACEHOLDERS = (
    "it keeps empty, read-only placeholders in the project's root (.git, .generalist and "
    ".generalist.env), so `git init` and `git clone URL .` cannot work there"
)
_SYMPTOMS = {
    r"destination path '\./?' already exists": _PLACEHOLDERS,
    "read-only file system|resource busy|could not write config": (
        "it can write only to {writable}"
    ),
    "network is unreachable|name resolution|resolve host|service not known|nodename nor servname"
    "|connection refused|(could not|couldn't|failed to) connect|dns error|EAI_AGAIN"
    r"|\bENOTFOUND": (
        "it has no network, and a server can be reached only from the command that started it"
    ),
    "permission denied|operation not permitted": (
        "it hides credentials, allows no Unix sockets, and can write only to {writable}"
    ),
}


class Sandbox(Extension):
    """The fence of the policies `scoped` and `lockdown`, for the tools that are given it.

    Inside, only `project` and a temporary folder can be changed, and there is no network.
    `private` paths cannot be read, but for the `readable` ones in them. Nor can the usual
    credentials, or what a `hide` glob matches: from the project, unless it begins with `/` or `~`.
    The file tools respect `hide` while the fence is off too.
    """

    def __init__(
        self,
        project: Path,
        *,
        private: Sequence[Path] = (),
        readable: Sequence[Path] = (),
        hide: Sequence[str] = (),
    ) -> None:
        self._planner = Planner(project, private, readable, hide)
        self._newcomers = Newcomers(self._planner.project, self._planner.repositories, self._warn)
        self._fence: Policy | None = None
        self._callbacks: list[Callable[[], Awaitable[object]]] = []
        self._home: tuple[Family, Path] | None = None
        self._program = ""
        self._hide_pattern = -math.inf, ""
        self._lock = threading.RLock()  # The file tools start their workers from threads.

    @property
    def is_on(self) -> bool:
        return self._fence is not None

    def hides(self, path: Path) -> bool:
        """Whether the fence would keep what `path` leads to from being read, on now or not."""
        with self._lock:
            return self._planner.hides(real(path))

    def hidden_paths(self) -> frozenset[Path]:
        """The credentials, private paths and matches of `hide`. What is in them is hidden too."""
        with self._lock:
            return self._planner.hidden_paths()

    def on_change(self, callback: Callable[[], Awaitable[object]]) -> None:
        """Have `callback` end what was started under the last fence, whenever that changes."""
        self._callbacks.append(callback)

    def startup(self) -> Awaitable[None] | None:
        left = self._planner.placeholders.are_present()
        return asyncio.to_thread(self._clear_leftovers) if left else None

    async def change_policy(self, policy: Policy) -> None:
        fence = policy if policy in ("scoped", "lockdown") else None
        if fence == self._fence:
            return
        if fence and (problem := await self.problem()):
            raise ConfigError(f"The {policy} policy needs the sandbox. {problem}")
        await asyncio.gather(*(callback() for callback in self._callbacks))
        self._fence = fence
        self._planner.placeholders.remove()

    async def problem(self) -> str:
        """Why the sandbox cannot start here and what to do about it, or an empty string."""
        project = self._planner.project
        if real(Path.home()).is_relative_to(project) or project == real("/tmp"):
            return f"It would leave all of {project} open. Start in a project's own folder."
        if sys.platform == "darwin":
            return await self._try(seatbelt.PROGRAM, seatbelt.REMEDY)
        if sys.platform != "linux" or platform.machine() not in seccomp.MACHINES:
            return "It works only on macOS, and on Linux for x86-64 and ARM64."
        if program := find_outside(project, "bwrap", os.environ.get("PATH")):
            return await self._try(program, bubblewrap.REMEDY)
        return f"bubblewrap is missing. {bubblewrap.INSTALL}"

    async def aclose(self) -> None:
        """End what runs inside, and remove the temporary folder. The fence stays on."""
        if self.is_on:
            await asyncio.gather(*(callback() for callback in self._callbacks))
        self._planner.placeholders.remove()
        home = self._home
        self._home = None
        if home:
            await home[0].aclose()

    def _clear_leftovers(self) -> None:
        with self._lock, suppress(OSError):
            self._planner.adopt_leftovers()
            if not self.is_on:
                self._planner.placeholders.remove()

    def _warn(self, text: str) -> None:
        if self.host:
            self.host.emit(Notice(text, "warning"))

    async def _try(self, program: str, remedy: str) -> str:
        self._program = program
        try:
            said = await asyncio.to_thread(self._trial)
        except (OSError, subprocess.TimeoutExpired) as error:
            said = str(error)
        return said and f"It could not start ({one_line(said, 300)}). {remedy}"

    def _trial(self) -> str:
        with ExitStack() as stack:
            launch = Launch(["/bin/sh", "-c", ":"], Path("/"), {})
            launch = self._wrap(launch, self._layout(writable=False), stack)
            ran = subprocess.run(
                launch.command,
                env=launch.environment,
                pass_fds=launch.descriptors,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TRIAL_TIMEOUT,
                check=False,
            )
        said = ran.stderr.decode(errors="replace") or f"exit status {ran.returncode}"
        return said if ran.returncode else ""

    @contextmanager
    def _enclose(self, launch: Launch) -> Iterator[Launch]:
        with ExitStack() as stack:
            try:
                fenced = self._wrap(launch, self._layout(writable=self._fence == "scoped"), stack)
            except OSError as error:
                raise ToolError(f"Nothing ran, as the sandbox could not start: {error}") from None
            yield fenced

    def _layout(self, *, writable: bool) -> Layout:
        with self._lock:
            folder = self._folder()
            return self._planner.layout(folder / "tmp", folder / "shared", writable=writable)

    def _has_gaps(self, pid: int) -> bool:
        return bubblewrap.has_gaps(self._layout(writable=self._fence == "scoped"), pid)

    def _wrap(self, launch: Launch, layout: Layout, stack: ExitStack) -> Launch:
        on_mac = self._program == seatbelt.PROGRAM
        temporary = layout.temporary if on_mac else bubblewrap.TMP
        environment = without_credentials(launch.environment)
        environment |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temporary))
        environment["XDG_CACHE_HOME"] = str(temporary / ".cache")
        environment["MPLCONFIGDIR"] = str(temporary / ".matplotlib")
        if on_mac:
            command = [self._program, "-p", seatbelt.profile(layout), *launch.command]
            return Launch(command, launch.cwd, environment, launch.descriptors)
        # bwrap itself starts outside, and must load no library from the project.
        for_loader = {n: environment.pop(n) for n in list(environment) if n.startswith("LD_")}
        wrap = bubblewrap.Bubblewrap(layout, stack)
        command = [self._program, *wrap.options(real(launch.cwd), for_loader), *launch.command]
        descriptors = [*launch.descriptors, *wrap.descriptors]
        return Launch(command, launch.cwd, environment, descriptors, wrappers=2)

    def _folder(self) -> Path:
        if not self._home:
            parent = real(tempfile.gettempdir())
            outside = real("/tmp") if parent.is_relative_to(self._planner.project) else parent
            folder = Path(tempfile.mkdtemp(prefix="generalist-sandbox-", dir=outside))
            self._home = Family({}, folder), folder  # Its watchdog removes the folder.
        for name in ("", "tmp", "shared"):
            (self._home[1] / name).mkdir(0o700, exist_ok=True)
        return self._home[1]


# What our own tools need of a sandbox that they may not have. None of it is public.


def confinement(sandbox: Sandbox | None) -> Callable[[JsonObject], bool] | None:
    """`ToolSpec.confined`, for a tool that does all its work through a family."""
    return (lambda _: sandbox.is_on) if sandbox else None


def shared_folder(sandbox: Sandbox | None) -> Path | None:
    """While it is on: where we can put files that the fenced side can read, and cannot change."""
    if not (sandbox and sandbox.is_on):
        return None
    with sandbox._lock:
        return sandbox._folder() / "shared"


def watch(sandbox: Sandbox | None, *, outside: bool = False) -> AbstractContextManager[list[str]]:
    """Around a call that can change the project. Fills the list with notes for the model."""
    if sandbox and sandbox._fence == "scoped":
        return sandbox._newcomers.watch(outside=outside)
    return nullcontext([])


def hide_pattern(sandbox: Sandbox | None) -> str:
    """A regular expression for the absolute paths that `hide` covers, on or not. This blocks."""
    if not sandbox:
        return ""
    with sandbox._lock:
        made, pattern = sandbox._hide_pattern
        if time.monotonic() > made + _SECONDS_A_SURVEY_LASTS:
            pattern = sandbox._planner.hide_pattern()
            sandbox._hide_pattern = time.monotonic(), pattern
        return pattern


def is_shared(sandbox: Sandbox | None, path: Path) -> bool:
    """Whether a file that the tools can change is the one that we see at the same real path."""
    return not (sandbox and sandbox.is_on) or path.is_relative_to(sandbox._planner.project)


def protect(sandbox: Sandbox | None, folder: Path) -> None:
    """Keep a folder of programs readable and read-only."""
    if sandbox:
        sandbox._planner.programs.add(folder)


def find_program(sandbox: Sandbox | None, name: str, environment: Mapping[str, str]) -> str | None:
    """Look on the PATH, passing over whatever the fenced side could have put there."""
    search = environment.get("PATH")
    if sandbox and "/" not in name:
        return find_outside(sandbox._planner.project, name, search)
    return shutil.which(name, path=search)


def explanation(sandbox: Sandbox | None, output: str) -> str:
    """A note for the model, if a failure with this output looks like the fence's doing."""
    if not (sandbox and sandbox.is_on):
        return ""
    scoped = sandbox._fence == "scoped"
    causes = (cause for sign, cause in _SYMPTOMS.items() if re.search(sign, output, re.IGNORECASE))
    cause = next(causes, "")
    if cause and "/.git/" in output and _has_empty_git(sandbox._planner.project):
        cause = _PLACEHOLDERS
    if not cause and "No such file" in output and _names_hidden(sandbox, output):
        cause = "it hides credentials, private files and the host's /tmp"
    project = "the project (not Git's hooks and config) and " if scoped else ""
    remedy = " If it is needed, bash(command, outside=True) asks the user." if scoped else ""
    cause = cause.format(writable=f"{project}$TMPDIR")
    return cause and f"The sandbox may be the cause: {cause}.{remedy}"


def _has_empty_git(project: Path) -> bool:
    with suppress(OSError):
        return not any((project / ".git").iterdir())
    return False


def _names_hidden(sandbox: Sandbox, output: str) -> bool:
    project = sandbox._planner.project
    hidden = sandbox._layout(writable=False).hidden
    names = (path.relative_to(project) if project in path.parents else path for path in hidden)
    return any(f"{name}/" in output for name in names)
