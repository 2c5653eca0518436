"""Time for `tools.grep` on Django's source, beside ripgrep. It needs `rg` on PATH."""

import json
import shutil
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from generalist.conformance import Call, Reply

from ..agents import GENERALIST, Agent
from ..figures import Figure
from ..tasks.downloads import Release
from ..trial import TrialFailed, rig

DJANGO = Release(
    "django", "5.2.7", "e0f6f12e2551b1716a95a63a1366ca91bbcd7be059862c1b18f989b1da356cdd"
)
PATTERNS = {
    "a word": "get_queryset",
    "a word in any case": "(?i)csrf_token",
    "one of three words": "TODO|FIXME|XXX",
    "a definition": r"def \w+_view\(",
    "common words": r"^class \w+Error",
    "a date": r"\d{4}-\d{2}-\d{2}T",
    "no plain text": r"\b[A-Z]{12,}\b",
}
RUNS = 7
BUDGET = 2.0
# The two take turns, after one search each to warm up. Lines are compared by file and number.
SCRIPT = """
import json, subprocess, time

def ours():
    return tools.grep({pattern!r})

def theirs():
    command = ["rg", "--no-config", "--hidden", "--line-number", "--regexp", {pattern!r}, "."]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout

def places(search):
    lines = filter(None, search().split("\\n"))
    return sorted(line.removeprefix("./").split(":")[:2] for line in lines)

def milliseconds(search):
    began = time.perf_counter()
    search()
    return (time.perf_counter() - began) * 1000

are_equal = places(ours) == places(theirs)
times = [(milliseconds(ours), milliseconds(theirs)) for _ in range({runs})]
print(json.dumps({{"are_equal": are_equal, "times": times}}))
"""


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    if not shutil.which("rg"):
        yield Figure("grep, to ripgrep (install ripgrep)", None, "x", BUDGET)
        return
    scripts = [SCRIPT.format(pattern=pattern, runs=RUNS) for pattern in PATTERNS.values()]
    with rig(GENERALIST) as fresh:
        _unpack_django(fresh.folder / "project")
        trial = fresh.run(*(Reply(calls=[Call("python", {"code": code})]) for code in scripts))
    for number, kind in enumerate(PATTERNS, 1):
        trial.expect_result(number, '"times"')
        found = json.loads(trial.printed(number))
        if not found["are_equal"]:
            raise TrialFailed(f"grep and ripgrep found different lines for {kind}")
        ours, theirs = map(median, zip(*found["times"], strict=True))
        yield Figure(f"grep for {kind}, generalist", ours, "ms")
        yield Figure(f"grep for {kind}, ripgrep", theirs, "ms")
        yield Figure(f"grep for {kind}, to ripgrep", ours / theirs, "x", BUDGET)


def _unpack_django(project: Path) -> None:
    with tarfile.open(DJANGO.fetch()) as archive:
        archive.extractall(project.parent, filter="data")
    (project.parent / f"{DJANGO.name}-{DJANGO.version}").replace(project)
