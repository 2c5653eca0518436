"""`generalist debug memory`: what the running sessions and the stores take up."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from generalist.cli._arguments import Options
from generalist.cli._config.profile import Profile
from generalist.cli._console import exit_status
from generalist.core._internal import byte_size, one_line

_PROGRAMS = {"generalist", "generalist-repl"}


@dataclass(frozen=True)
class _Process:
    pid: int
    role: str
    rss: int
    threads: int


def show(options: Options) -> int:
    folder = Profile.find().folder
    processes = _processes()
    stores = _stores(folder)
    if options.json:
        print(json.dumps({"processes": list(map(asdict, processes)), "stores": stores}, indent=2))
        return exit_status.DONE
    print(f"{'PID':>8}  {'RSS':>9}  Threads")
    for each in processes:
        print(f"{each.pid:8}  {byte_size(each.rss):>9}  {each.threads:7}  {each.role}")
    print(f"\n{one_line(str(folder), 400)} holds {byte_size(sum(stores.values()))}")
    for name, size in stores.items():
        print(f"{byte_size(size):>19}  {one_line(name, 100)}")
    return exit_status.DONE


def _processes() -> list[_Process]:
    """This command, and the user's other sessions, each followed by what it has started."""
    own = psutil.Process()
    roles = {own: "this command"}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process not in roles and _is_session(process):
                roles[process] = "session"
                for child in process.children(recursive=True):
                    roles.setdefault(child, f"{one_line(child.name(), 40)}, of {process.pid}")
    measured = []
    for process, role in roles.items():
        with suppress(psutil.Error):  # it has just ended
            rss = process.memory_info().rss
            measured.append(_Process(process.pid, role, rss, process.num_threads()))
    return measured


def _is_session(process: psutil.Process) -> bool:
    if process.uids().real != os.getuid():
        return False
    match [Path(word).name for word in process.cmdline()[:2]]:
        case [interpreter, script]:
            return interpreter.lower().startswith("python") and script in _PROGRAMS
    return False


def _stores(folder: Path) -> dict[str, int]:
    sizes = {path.name: _size(path) for path in sorted(folder.glob("*"))}
    return dict(sorted(sizes.items(), key=lambda item: -item[1]))


def _size(path: Path) -> int:
    inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    total = 0
    for file in inside if path.is_dir() else [path]:
        with suppress(OSError):
            total += file.lstat().st_size
    return total
