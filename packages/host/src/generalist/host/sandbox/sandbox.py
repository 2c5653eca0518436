"""The sandbox, as the tools and the session see it."""

import asyncio
import math
import os
import platform
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from generalist.core import ConfigError, Extension, Notice, ToolError
from generalist.core._internal import Policy, one_line
from generalist.host.files import output_text
from generalist.host.paths import find_outside, real
from generalist.host.processes.group import Child, Launch, ProcessGroup
from generalist.host.sandbox import bubblewrap, seatbelt, seccomp
from generalist.host.sandbox.credentials import without_credentials
from generalist.host.sandbox.layout import Layout
from generalist.host.sandbox.new_repositories import NewRepositoryGuard
from generalist.host.sandbox.planner import LayoutPlanner

_TRIAL_TIMEOUT = 20
_SECONDS_A_SCAN_LASTS = 1  # Scanning a large project costs far more than reading a file.
_PLACEHOLDERS = (
    "it keeps empty, read-only placeholders in the project's root (.git, .generalist and "
    ".generalist.env), so `git init` and `git clone URL .` cannot work there"
)
# Signs in a failed command's output, and what the model is told about the sandbox for each.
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
    """Confines the tools that are given it, while the policy is `scoped` or `lockdown`.

    Inside, only `project` and a temporary folder can be changed, and there is no network.
    `private` paths cannot be read, but for the `readable` ones in them. Nor can the usual
    credentials, or what a `hide` glob matches: from the project, unless it begins with `/` or `~`.
    The file tools respect `hide` while the sandbox is off too.

    It is an extension so that the session can tell it when the policy changes. A tool starts its
    programs through a `ProcessGroup` that has the sandbox, and needs to do nothing more.
    """

    def __init__(
        self,
        project: Path,
        *,
        private: Sequence[Path] = (),
        readable: Sequence[Path] = (),
        hide: Sequence[str] = (),
    ) -> None:
        self._planner = LayoutPlanner(project, private, readable, hide)
        self._new_repositories = NewRepositoryGuard(
            self.project, self._planner.repositories, self._warn
        )
        self._policy: Policy | None = None
        """The policy that is being enforced, or `None` while the sandbox is off."""
        self._callbacks: list[Callable[[], Awaitable[object]]] = []
        self._private_folder: Path | None = None
        self._folder_remover: ProcessGroup | None = None
        self._program = ""
        self._hide_pattern = ""
        self._hide_pattern_expires = -math.inf
        self._lock = threading.RLock()  # The file tools start their processes from threads.

    @property
    def project(self) -> Path:
        return self._planner.project

    @property
    def is_on(self) -> bool:
        return self._policy is not None

    def hides(self, path: Path) -> bool:
        """Whether the sandbox, when on, keeps what `path` leads to from being read."""
        with self._lock:
            return self._planner.hides(real(path))

    def hidden_paths(self) -> frozenset[Path]:
        """The credentials, private paths and matches of `hide`. What is in them is hidden too."""
        with self._lock:
            return self._planner.hidden_paths()

    def hide_pattern(self) -> str:
        """A regular expression for the absolute paths that `hide` covers. This blocks."""
        with self._lock:
            if time.monotonic() > self._hide_pattern_expires:
                self._hide_pattern = self._planner.hide_pattern()
                self._hide_pattern_expires = time.monotonic() + _SECONDS_A_SCAN_LASTS
            return self._hide_pattern

    def protect(self, folder: Path) -> None:
        """Keep a folder of programs readable and read-only, because we run them outside too."""
        self._planner.programs.add(folder)

    def on_change(self, callback: Callable[[], Awaitable[object]]) -> None:
        """Await `callback` before the rules change. It must end what runs under the old ones."""
        self._callbacks.append(callback)

    def startup(self) -> Awaitable[None] | None:
        left = self._planner.placeholders.are_present()
        return asyncio.to_thread(self._clear_leftovers) if left else None

    async def change_policy(self, policy: Policy) -> None:
        enforced = policy if policy in ("scoped", "lockdown") else None
        if enforced == self._policy:
            return
        if enforced and (problem := await self.problem()):
            raise ConfigError(f"The {policy} policy needs the sandbox. {problem}")
        await asyncio.gather(*(callback() for callback in self._callbacks))
        self._policy = enforced
        self._planner.placeholders.remove()

    async def problem(self) -> str:
        """Why the sandbox cannot start here and what to do about it, or an empty string."""
        project = self.project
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
        """End what runs inside, and remove the temporary folder. The sandbox stays on."""
        if self.is_on:
            await asyncio.gather(*(callback() for callback in self._callbacks))
        self._planner.placeholders.remove()
        remover = self._folder_remover
        self._folder_remover = None
        self._private_folder = None
        if remover:
            await remover.aclose()

    @contextmanager
    def enclose(self, launch: Launch) -> Iterator[Launch]:
        """How to start this program inside, while the sandbox is on. Start it within the block."""
        with ExitStack() as stack:
            try:
                if self.is_on:
                    launch = self._wrap(launch, self.layout(), stack)
            except OSError as error:
                raise ToolError(f"Nothing ran, as the sandbox could not start: {error}") from None
            yield launch

    def layout(self) -> Layout:
        """The rules that a program would get if it started now. This blocks."""
        return self._layout(writable=self._policy == "scoped")

    def has_gaps(self, child: Child) -> bool:
        """Whether something that should be guarded has been made or replaced since `child` began.

        Ask before giving more work to a child that lasts, once it is up. This blocks.
        """
        if not child.wrappers:
            return False
        # The first of bubblewrap's two processes stays outside. The second has the mounts.
        inside = child.lineage()[:2][-1]
        return bubblewrap.has_gaps(self.layout(), inside)

    def shared_folder(self) -> Path | None:
        """While it is on: where we can put files that programs inside can read, but not change."""
        if not self.is_on:
            return None
        with self._lock:
            return self._folder() / "shared"

    def shares(self, path: Path) -> bool:
        """Whether a file that the tools can change is the one that we see at the same real path."""
        return not self.is_on or path.is_relative_to(self.project)

    def guard_new_repositories(self, *, outside: bool = False) -> AbstractContextManager[list[str]]:
        """Wrap a call that can change the project in this. The list gets notes for the model."""
        if self._policy != "scoped":
            return nullcontext([])
        return self._new_repositories.watch(outside=outside)

    def explain_failure(self, output: str) -> str:
        """A note for the model, if a failure with this output looks like the sandbox's doing."""
        cause = self._likely_cause(output) if self.is_on else ""
        if not cause:
            return ""
        writable = "$TMPDIR"
        remedy = ""
        if self._policy == "scoped":
            writable = "the project (not Git's hooks and config) and $TMPDIR"
            remedy = " If it is needed, bash(command, outside=True) asks the user."
        return f"The sandbox may be the cause: {cause.format(writable=writable)}.{remedy}"

    def _likely_cause(self, output: str) -> str:
        for sign, cause in _SYMPTOMS.items():
            if re.search(sign, output, re.IGNORECASE):
                is_about_placeholder = "/.git/" in output and _is_empty(self.project / ".git")
                return _PLACEHOLDERS if is_about_placeholder else cause
        if "No such file" in output and self._names_hidden_folder(output):
            return "it hides credentials, private files and the host's /tmp"
        return ""

    def _names_hidden_folder(self, output: str) -> bool:
        for path in self._layout(writable=False).hidden:
            name = path.relative_to(self.project) if self.project in path.parents else path
            if f"{name}/" in output:
                return True
        return False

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
        return f"It could not start ({one_line(said, 300)}). {remedy}" if said else ""

    def _trial(self) -> str:
        """Run an empty command inside, and return what went wrong, if anything did."""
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
        said = output_text(ran.stderr) or f"exit status {ran.returncode}"
        return said if ran.returncode else ""

    def _layout(self, *, writable: bool) -> Layout:
        with self._lock:
            folder = self._folder()
            return self._planner.layout(folder / "tmp", folder / "shared", writable=writable)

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
        """Our private folder, which holds `tmp` and `shared`. It is made again if it has gone."""
        if not self._private_folder:
            parent = real(tempfile.gettempdir())
            if parent.is_relative_to(self.project):
                parent = real("/tmp")
            self._private_folder = Path(tempfile.mkdtemp(prefix="generalist-sandbox-", dir=parent))
            # The group stays empty. Its watchdog removes the folder, even if we are killed.
            self._folder_remover = ProcessGroup({}, self._private_folder)
        for name in ("", "tmp", "shared"):
            (self._private_folder / name).mkdir(0o700, exist_ok=True)
        return self._private_folder


def _is_empty(folder: Path) -> bool:
    with suppress(OSError):
        return not any(folder.iterdir())
    return False
