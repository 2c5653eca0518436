"""The most memory that a process, and its family, have held."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

MB = 1_000_000


@dataclass
class Peaks:
    own: int = 0
    tree: int = 0

    def sample(self, pid: int) -> None:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            self.own = max(self.own, _resident(process), _high_water_mark(pid))
            family = [process, *process.children(recursive=True)]
            self.tree = max(self.tree, sum(map(_resident, family)))


def _resident(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.NoSuchProcess:
        return 0


def _high_water_mark(pid: int) -> int:
    """Linux's own record of the peak, which no spike between two samples escapes."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0
