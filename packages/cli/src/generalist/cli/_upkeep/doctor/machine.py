"""Checks of what this machine has: Python for scripts, git, the sandbox, SQLite and the extras."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing, closing
from importlib.util import find_spec
from pathlib import Path

from generalist.cli._upkeep.doctor.context import OwnScriptContext
from generalist.cli._upkeep.doctor.finding import Finding
from generalist.cli._wiring.setup import Setup
from generalist.core import ToolError
from generalist.core._internal import POLICIES, JsonObject, PolicySettings
from generalist.host.git import INSTALL_COMMAND, run_git
from generalist.host.installation import add_extra_command, managed_python_command
from generalist.tools import CodeMode, KernelSettings

_TIMEOUT_SECONDS = 60
# For each extra, a module that it installs and what it is for.
_EXTRAS = {
    "acp": ("acp", "editors"),
    "browser": ("playwright", "the browser tools"),
    "jobs": ("dbos", "jobs, cron and kanban"),
    "mlx": ("mlx_lm", "--embedded"),
    "wasm": ("wasmtime", "WASM plugins"),
    "z3": ("z3", "the solver"),
}


async def check_kernel(setup: Setup) -> list[Finding]:
    """Run one line in the Python that scripts would get."""
    location, environment, config = setup
    if not config.agent.code_mode:
        return [Finding("kernel", "ok", "It is not needed, as code mode is off")]
    settings = config[KernelSettings]
    python = CodeMode([], cwd=location.cwd, environment=environment.for_children, settings=settings)
    script: JsonObject = {"code": "import sys; print('%d.%d.%d' % sys.version_info[:3])"}
    fix = "Correct or remove [kernel] python" if settings.python else "Install generalist again"
    async with aclosing(python):
        try:
            version = await asyncio.wait_for(
                python.run(script, OwnScriptContext()), _TIMEOUT_SECONDS
            )
        except (ToolError, TimeoutError) as error:
            return [Finding("kernel", "problem", str(error) or "Python did not start.", fix)]
    return [Finding("kernel", "ok", f"A script ran, in Python {version.strip()}")]


async def check_sandbox(setup: Setup) -> list[Finding]:
    policy = setup.config[PolicySettings]
    async with aclosing(setup.location.sandbox(policy.hide)) as sandbox:
        problem = await sandbox.problem()
    if not problem:
        return [Finding("sandbox", "ok", "It starts")]
    if POLICIES[policy.mode].is_sandboxed:
        return [Finding("sandbox", "problem", f"The {policy.mode} policy needs it.", problem)]
    return [Finding("sandbox", "note", "The policies scoped and lockdown would need it.", problem)]


def check_git() -> Iterator[Finding]:
    try:
        said = run_git(Path("/"), "--version", timeout=_TIMEOUT_SECONDS).output
    except OSError:
        said = b""
    if said:
        yield Finding("git", "ok", said.decode(errors="replace").strip())
    else:
        detail = "It does not run, so there are no Git tools and no `autonomous`."
        yield Finding("git", "note", detail, INSTALL_COMMAND)


def check_sqlite() -> Iterator[Finding]:
    import sqlite3  # A Python can be built without it, and the other checks must still run.

    name = f"SQLite {sqlite3.sqlite_version}"
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute("CREATE VIRTUAL TABLE trial USING fts5(text, tokenize=trigram)")
    except sqlite3.Error as error:
        detail = f"{name} cannot index text ({error}), so search and memory cannot work."
        yield Finding("sqlite", "problem", detail, managed_python_command())
    else:
        yield Finding("sqlite", "ok", f"{name}, with FTS5")


def check_extras() -> Iterator[Finding]:
    present = [extra for extra, (module, _) in _EXTRAS.items() if find_spec(module)]
    if present:
        yield Finding("extras", "ok", ", ".join(present))
    for extra, (_, purpose) in _EXTRAS.items():
        if extra not in present:
            fix = add_extra_command(extra)
            yield Finding("extras", "note", f"{extra} is not installed. It is for {purpose}.", fix)
