"""The sandbox, as the tools and the session see it."""

import asyncio
import math
import os
import socket
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from generalist.core import ConfigError, Extension, Notice, ToolError
from generalist.core._internal import POLICIES, Policy, one_line
from generalist.host.files import make_private_folder
from generalist.host.paths import real
from generalist.host.processes.group import Launch, Process, ProcessGroup
from generalist.host.sandbox import bubblewrap
from generalist.host.sandbox.layout import TMP, Layout, why_too_wide
from generalist.host.sandbox.network.network import SandboxNetwork
from generalist.host.sandbox.planner import LayoutPlanner
from generalist.host.sandbox.refusals import Refusal, Refusals
from generalist.host.writable import find_outside, note_writable

if TYPE_CHECKING:
    from generalist.host.sandbox.instance import Instance
    from generalist.host.sandbox.mac import MacSandbox

_SECONDS_A_SCAN_LASTS = 1  # Scanning a large project costs far more than reading a file.
_OUTSIDE = "If it is needed, bash(command, outside=True) asks the user."


class Sandbox(Extension):
    """Confines the tools that are given it, while the policy is `scoped` or `lockdown`.

    Inside, only `project`, the granted `folders`, `cache` and a temporary folder can be changed.
    Besides those, only the system, the user's toolchains and the `readable` paths can be read.
    `private` paths cannot be, wherever they lie, but for the `readable` ones in them. Nor can the
    usual credentials, or what a `hide` glob matches: from the project, unless it begins with `/`
    or `~`. The file tools respect `hide` while the sandbox is off too. With no `cache`, what
    package managers download is kept only until the sandbox is closed. Other machines are reached
    only through a proxy, which lets `hosts` through and asks the session's user about the rest.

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
        folders: Sequence[Path] = (),
        cache: Path | None = None,
        hosts: Sequence[str] = (),
    ) -> None:
        self.refusals = Refusals()
        self.network = SandboxNetwork(
            hosts,
            lambda: self.host,
            lambda reason: self.refusals.add(Refusal("", reason, has_remedy=True)),
            shares_loopback=sys.platform == "darwin",
        )
        self._network_instance: Instance | None = None
        """The one in which the network listens."""
        self._cache = real(cache) if cache else None
        shown = [*readable, self._cache] if self._cache else readable
        self._planner = LayoutPlanner(project, private, shown, hide)
        note_writable([self._cache] if self._cache else [])
        self._private = private
        self._readable = readable
        self._hide = hide
        self._hosts = hosts
        self._copies: list[Sandbox] = []
        """Those from `for_worktree`, which follow each change to this one."""
        self._policy: Policy | None = None
        """The policy that is being enforced, or `None` while the sandbox is off."""
        self._changing_policy = asyncio.Lock()
        self._callbacks: list[Callable[[], Awaitable[object]]] = []
        self._instance: Instance | None = None
        self._retired: list[Instance] = []
        """Those of earlier policies, in which a script may still be running."""
        self._mac: MacSandbox | None = None
        self._private_folder: Path | None = None
        self._folder_remover: ProcessGroup | None = None
        self._hide_pattern = ""
        self._hide_pattern_expires = -math.inf
        self._lock = threading.RLock()  # The file tools start their processes from threads.
        for folder in folders:
            self._grant(folder)

    @property
    def project(self) -> Path:
        return self._planner.project

    @property
    def folders(self) -> tuple[Path, ...]:
        """Those that the user has granted besides the project, by their real paths."""
        return tuple(self._planner.folders[1:])

    @property
    def is_on(self) -> bool:
        return self._policy is not None

    @property
    def is_read_only(self) -> bool:
        return self._policy is not None and POLICIES[self._policy].is_read_only

    @property
    def cache(self) -> Path:
        """The folder for what is downloaded or installed inside. It has the same path there."""
        with self._lock:
            return self._cache or self._folder() / "cache"

    def hides(self, path: Path) -> bool:
        """Whether the sandbox, when on, keeps what `path` leads to from being read."""
        with self._lock:
            path = real(path)
            # Planning is slow the first time, and the project's own files do not need it.
            if not self._planner.hides(path):
                return False
            if self._private_folder:
                return self.layout().access(path) == "hidden"
            # Asking must make nothing, so the project stands in for the folders not yet made.
            cache = self._cache or self.project
            layout = self._planner.layout(self.project, cache, is_read_only=True)
            return layout.access(path) == "hidden"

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
        """Make a program or its folder readable inside, and keep it read-only."""
        self._planner.programs.add(folder)

    def on_change(self, callback: Callable[[], Awaitable[object]]) -> None:
        """Await `callback` before the rules change. It must end what runs under the old ones."""
        self._callbacks.append(callback)

    @asynccontextmanager
    async def for_worktree(self, worktree: Path) -> AsyncIterator["Sandbox"]:
        """A sandbox for a copy of the project, with the rules that this one has, now and later."""
        hidden = await asyncio.to_thread(self.hidden_paths)
        inside = (path.relative_to(self.project) for path in hidden if self.project in path.parents)
        copy = Sandbox(
            worktree,
            private=[*self._private, *(worktree / path for path in inside)],
            readable=self._readable,
            hide=self._hide,
            cache=self._cache,
            hosts=self._hosts,
        )
        copy.host = self.host
        copy.network.opens_loopback_mirrors = self.network.opens_loopback_mirrors
        try:
            for folder in self.folders:
                if folder.is_dir() and not folder.is_relative_to(self.project):
                    await copy.add_folder(folder)
            async with self._changing_policy:
                if self._policy:
                    await copy.change_policy(self._policy)
                self._copies.append(copy)
            yield copy
        finally:
            async with self._changing_policy:
                self._copies = [each for each in self._copies if each is not copy]
            await copy.aclose()

    async def read_only_copy(self) -> "Sandbox":
        """A sandbox for the same files that is under `lockdown`, whatever this one is under.

        The caller closes it. Raises `ConfigError` if it cannot start.
        """
        copy = Sandbox(
            self.project,
            private=self._private,
            readable=self._readable,
            hide=self._hide,
            cache=self._cache,
        )
        copy.host = self.host
        try:
            for folder in filter(Path.is_dir, self.folders):
                await copy.add_folder(folder)
            await copy.change_policy("lockdown")
        except BaseException:
            await copy.aclose()
            raise
        return copy

    async def add_folder(self, folder: Path) -> None:
        """Grant one more folder, from the next call on. Raises `ConfigError`."""
        await asyncio.to_thread(self._grant, folder)

    async def set_hide(self, hide: Sequence[str]) -> None:
        """Hide what these globs match in place of the earlier ones, from the next call on."""

        def change() -> None:
            with self._lock:
                self._planner.set_hide(hide)
                self._hide_pattern_expires = -math.inf

        self._hide = hide
        await asyncio.to_thread(change)
        for copy in list(self._copies):
            await copy.set_hide(hide)

    def set_hosts(self, hosts: Sequence[str]) -> None:
        """Let these hosts through in place of the earlier ones. Raises `ConfigError`."""
        self.network.set_hosts(hosts, self.new_socket)
        self._hosts = hosts
        for copy in self._copies:
            copy.set_hosts(hosts)

    async def change_policy(self, policy: Policy) -> None:
        async with self._changing_policy:
            earlier = self._policy or "standard"
            try:
                for sandbox in (*self._copies, self):
                    await sandbox._enforce(policy)
            except ConfigError:
                # The gate keeps its policy, so each copy must go on enforcing that one.
                for copy in self._copies:
                    await copy._enforce(earlier)
                raise

    async def _enforce(self, policy: Policy) -> None:
        traits = POLICIES[policy]
        enforced = policy if traits.is_sandboxed else None
        if enforced == self._policy:
            return
        instance = None
        if enforced:
            try:
                instance = await asyncio.to_thread(self._start, is_read_only=traits.is_read_only)
            except ConfigError as problem:
                raise ConfigError(f"The {policy} policy needs the sandbox. {problem}") from None
        await asyncio.gather(*(callback() for callback in self._callbacks))
        with self._lock:
            earlier = self._instance
            self._instance = instance
            self._policy = enforced
            if enforced:
                self.network.open(offline=traits.is_read_only)
        if earlier:
            self._retired = [*(each for each in self._retired if each.is_alive), earlier]
            await asyncio.to_thread(earlier.retire)

    async def problem(self) -> str:
        """Why the sandbox cannot start here and what to do about it, or an empty string."""
        try:
            instance = await asyncio.to_thread(self._start, is_read_only=True)
        except ConfigError as problem:
            return str(problem)
        if instance:
            await asyncio.to_thread(instance.close)
        return ""

    async def aclose(self) -> None:
        """End what runs inside, and remove the temporary folder. The sandbox stays on."""
        if self.is_on:
            await asyncio.gather(*(callback() for callback in self._callbacks))
        with self._lock:
            instances = [*self._retired, self._instance]
            remover = self._folder_remover
            mac = self._mac
            self._mac = None
            self._retired = []
            self._instance = None
            self._folder_remover = None
            self._private_folder = None
        await self.network.aclose()
        for instance in filter(None, instances):
            await asyncio.to_thread(instance.close)
        if remover:
            await remover.aclose()
        if mac:
            await mac.aclose()

    def start(self, launch: Launch) -> Process:
        """Start a program, inside if the sandbox is on. Raises `ToolError` if it cannot be."""
        if not self.is_on:
            return launch.start()
        from generalist.host.sandbox.variables import sandbox_variables

        try:
            with self._lock:
                layout = self.layout()
                instance = self._running_instance(layout)
                environment = sandbox_variables(launch.environment, layout.cache)
                self._attach_network(instance, launch.environment)
                environment |= self.network.variables(environment)
                environment |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(TMP))
                launch = replace(launch, cwd=real(launch.cwd), environment=environment)
                if not instance:
                    return self._on_mac().start(launch, layout, self.network.ports())
            return instance.start(launch)
        except (OSError, ConfigError) as error:
            raise ToolError(f"Nothing ran, as the sandbox could not start it: {error}") from None

    def refresh(self) -> Layout:
        """Hold programs that already run to the rules as they are now, and return those.

        Call it before giving more work to a program that lasts. It blocks, and raises `ToolError`.
        """
        try:
            with self._lock:
                layout = self.layout()
                if self.is_on:
                    self._running_instance(layout)
        except (OSError, ConfigError) as error:
            raise ToolError(f"Nothing ran, as the sandbox is not ready: {error}") from None
        return layout

    def layout(self) -> Layout:
        """The rules that a program would get if it started now. This blocks."""
        return self._layout(is_read_only=self.is_read_only or not self.is_on)

    def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        """A TCP socket on the sandbox's own localhost, to connect or listen with. Raises `OSError`.

        On macOS that localhost is ours. Elsewhere it never is, even while no sandbox runs.
        """
        if instance := self._instance:
            return instance.new_socket(family)
        if sys.platform != "darwin":
            raise ConnectionError("The sandbox is not running.")
        return socket.socket(family)

    def shared_folder(self) -> Path | None:
        """While it is on: where we can put files that programs inside can read, but not change."""
        if not self.is_on:
            return None
        with self._lock:
            return self._folder() / "shared"

    def shares(self, path: Path) -> bool:
        """Whether a file that the tools can change is the one that we see at the same real path."""
        return not self.is_on or any(map(path.is_relative_to, self._planner.folders))

    async def explain(self, output: str, since: float, cwd: Path) -> str:
        """A note for the model on what the sandbox has refused, or else an empty string.

        It is for a call that began in `cwd` at the moment `since`, and that printed `output`.
        The user is told, too, of any change that they should look at.
        """
        if not self.is_on:
            return ""
        hints, warnings = await asyncio.to_thread(self._collect_hints, output, since, cwd)
        for warning in warnings:
            if self.host:
                self.host.emit(Notice(warning, "warning"))
        with_remedy = {each.reason for each in self.refusals.since(since) if each.has_remedy}
        needs_remedy = not with_remedy.issuperset(hints)
        if needs_remedy and not self.is_read_only and self.host and self.host.can_ask_permission:
            hints.append(_OUTSIDE)
        return " ".join(hints)

    def _collect_hints(self, output: str, since: float, cwd: Path) -> tuple[list[str], list[str]]:
        from generalist.host.sandbox import hints

        # These are the rules that the call ran under, and working them out again takes longer.
        layout = self._planner.latest or self.layout()
        instance = self._instance
        warnings = []
        with suppress(OSError):  # It may have been closed meanwhile.
            for report in instance.take_reports() if instance else ():
                if report["kind"] == "warning":
                    warnings.append(report["reason"])
                else:
                    self.refusals.add(hints.refusal_from(report, layout))
            if instance and hints.OUT_OF_PROCESSES.search(output) and instance.is_nearly_full():
                self.refusals.add(hints.too_many_processes())
        found: list[str] = []
        if mac := self._mac:
            found += (hint for hint in mac.hints(output, layout) if hint not in output)
            layout = replace(layout, rules={**layout.rules, mac.temporary: "write"})
        found += hints.hints_for(output, self.refusals.since(since), layout, cwd)
        return list(dict.fromkeys(found)), list(dict.fromkeys(warnings))

    def _attach_network(self, instance: "Instance | None", environment: Mapping[str, str]) -> None:
        """Have the proxy listen in this sandbox, unless it does already."""
        if instance is self._network_instance and self.network.is_attached:
            return
        from generalist.host.sandbox.mirrors import mirror_hosts

        mirrors = mirror_hosts({**os.environ, **environment}, Path.home())
        self.network.attach(self.new_socket, mirrors)
        self._network_instance = instance

    def _grant(self, given: Path) -> None:
        folder = real(given)
        problem = why_too_wide(folder)
        if not folder.is_dir():
            problem = "There is no such folder."
        elif not self.hidden_paths().isdisjoint((folder, *folder.parents)):
            problem = "It is private, or `[policy] hide` covers it."
        elif folder.parts[1:2] in (("dev",), ("proc",), ("sys",)):
            problem = "It holds devices or the kernel's own files."
        elif self._private_folder and self._private_folder.is_relative_to(folder):
            problem = "It holds this session's temporary files, so only `--add-dir` can grant it."
        if problem:
            raise ConfigError(
                f"{one_line(str(given), 500)} cannot be granted. {problem} Name another folder."
            )
        with self._lock:
            self._planner.grant(folder)
            self._hide_pattern_expires = -math.inf

    def _start(self, *, is_read_only: bool) -> "Instance | None":
        """Start a sandbox, or on macOS only try one. Raises `ConfigError` with the remedy."""
        if problem := why_too_wide(self.project):
            raise ConfigError(f"{problem} Start in a project's own folder.")
        if sys.platform != "darwin":
            return self._start_on_linux(is_read_only=is_read_only)
        from generalist.host.sandbox.mac import REMEDY

        try:
            said = self._on_mac().trial(self._layout(is_read_only=is_read_only), self._folder())
        except OSError as error:
            said = str(error)
        if said:
            raise ConfigError(f"It failed its trial ({one_line(said, 300)}). {REMEDY}")
        return None

    def _start_on_linux(self, *, is_read_only: bool) -> "Instance":
        from generalist.host.sandbox.inside.system_calls import MACHINE, MACHINES

        if sys.platform != "linux" or MACHINE not in MACHINES:
            raise ConfigError("It works only on macOS, and on Linux for x86-64 and ARM64.")
        from generalist.host.sandbox.instance import Instance

        program = find_outside(self.project, "bwrap", os.environ.get("PATH"))
        if not program:
            raise ConfigError(f"bubblewrap is missing. {bubblewrap.INSTALL}")
        try:
            return Instance(program, self._layout(is_read_only=is_read_only))
        except OSError as error:
            said = one_line(str(error), 300)
            raise ConfigError(
                f"It could not start ({said}). {bubblewrap.remedy_for(said)}"
            ) from None

    def _on_mac(self) -> "MacSandbox":
        from generalist.host.sandbox.mac import MacSandbox

        with self._lock:
            self._mac = self._mac or MacSandbox()
            return self._mac

    def _running_instance(self, layout: Layout) -> "Instance | None":
        """The Linux sandbox with these rules. It is started again if it was closed, or killed."""
        if sys.platform == "darwin":
            return None
        if self._instance and not self._instance.is_alive:
            self._instance.close()
            self._instance = None
        self._instance = self._instance or self._start_on_linux(is_read_only=self.is_read_only)
        self._instance.update(layout)
        return self._instance

    def _layout(self, *, is_read_only: bool) -> Layout:
        with self._lock:
            folder = self._folder()
            # What a read-only sandbox left in the lasting cache could change the project later.
            cache = folder / "cache" if is_read_only else self.cache
            make_private_folder(cache)
            return self._planner.layout(folder / "shared", cache, is_read_only=is_read_only)

    def _folder(self) -> Path:
        """Our private folder, which holds `shared`. It is made again if it has gone."""
        if not self._private_folder:
            parent = real(tempfile.gettempdir())
            if any(map(parent.is_relative_to, self._planner.folders)):
                parent = real(TMP)
            self._private_folder = Path(tempfile.mkdtemp(prefix="generalist-sandbox-", dir=parent))
            # The group stays empty. Its watchdog removes the folder, even if we are killed.
            self._folder_remover = ProcessGroup({}, self._private_folder)
        for name in ("", "shared"):
            (self._private_folder / name).mkdir(0o700, exist_ok=True)
        return self._private_folder
