"""Checks of what the user has added: skills, SOPs, postures, lessons, hooks, plugins and memory."""

import asyncio
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from generalist.archive import Memory
from generalist.cli._upkeep.doctor.finding import Finding
from generalist.cli._upkeep.doctor.tools import extension
from generalist.cli._wiring.toolset import unmatched
from generalist.core import ConfigError, StorageError, Toolset
from generalist.tools import Hooks
from generalist.tools._internal import Lessons, Plugins, Postures, Skills, Sops


def check_skills(toolset: Toolset) -> Iterator[Finding]:
    catalogue = extension(toolset, Skills).catalogue()
    yield from _outcome("skills", f"{len(catalogue.listed):,} loaded", catalogue.problems)
    if catalogue.untrusted:
        yield Finding("skills", "note", "This project's own are not loaded.", "generalist trust")


def check_sops(toolset: Toolset) -> Iterator[Finding]:
    problems: list[str] = []
    sops = extension(toolset, Sops).catalogue(problems.append)
    yield from _outcome("sops", f"{len(sops):,} loaded", problems)


def check_postures(toolset: Toolset) -> Iterator[Finding]:
    problems: list[str] = []
    postures = extension(toolset, Postures)
    installed = postures.catalogue(problems.append)
    pin = postures.pinned()
    if pin.name in installed:
        installed[pin.name].text(pin.level)  # It raises if it cannot be read.
    elif pin.name:
        problems.append(f"{pin.name} is pinned on, but is not installed. Type /posture off.")
    yield from _outcome("postures", f"{len(installed):,} installed", problems)


def check_lessons(toolset: Toolset) -> Iterator[Finding]:
    yield Finding("lessons", "ok", f"{len(extension(toolset, Lessons).listing()):,} stored")


def check_hooks(toolset: Toolset) -> Iterator[Finding]:
    try:
        hooks = extension(toolset, Hooks).saved()
    except ConfigError as error:
        yield Finding("hooks", "problem", f"{error} Until then, every tool call is denied.")
    else:
        problems = extension(toolset, Hooks).problems()
        yield from _outcome("hooks", f"{len(hooks):,} read, and not run", problems)
        yield from (Finding("hooks", "note", warning) for warning in unmatched(hooks, toolset))


def check_plugins(toolset: Toolset) -> Iterator[Finding]:
    problems: list[str] = []
    plugins = extension(toolset, Plugins).installed(problems.append)
    ready = sum(plugin["state"] == "ready" for plugin in plugins)
    yield from _outcome("plugins", f"{ready:,} ready", problems)
    for plugin in plugins:
        if plugin["state"] == "broken":
            fix = f"Repair or remove it, or add {plugin['name']} to [plugins] disabled"
            yield Finding("plugins", "problem", f"{plugin['name']}: {plugin['detail']}", fix)


async def check_memory(toolset: Toolset) -> list[Finding]:
    try:
        status = await extension(toolset, Memory).status()
    except StorageError as error:
        return [Finding("memory", "problem", str(error))]
    if status.bytes and (damage := await asyncio.to_thread(_damage, status.path)):
        aside = shlex.join(["mv", str(status.path.parent), f"{status.path.parent}.damaged"])
        fix = f"{aside}, and then, if there is a backup: generalist backup restore --missing NAME"
        return [Finding("memory", "problem", f"{status.path} is damaged: {damage}", fix)]
    held = f"{status.episodes:,} episodes in this scope, and recall is {status.recall}"
    if status.capturing:
        return [Finding("memory", "ok", f"Capture is on. It has {held}")]
    detail = f"Capture is paused. It has {held}."
    return [Finding("memory", "note", detail, "generalist memory resume")]


def _damage(path: Path) -> str:
    import sqlite3  # A Python can be built without it, and the other checks must still run.

    try:
        with closing(sqlite3.connect(path)) as database:
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.OperationalError:
        return ""  # It is only locked.
    except sqlite3.DatabaseError as error:
        return str(error)
    return "" if verdict == "ok" else str(verdict)


def _outcome(check: str, summary: str, problems: Sequence[str]) -> Iterator[Finding]:
    yield Finding(check, "ok", summary)
    yield from (Finding(check, "problem", problem) for problem in problems)
