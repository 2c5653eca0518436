"""Whatever a call does to the project, the report names exactly what is different afterwards."""

import asyncio
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generalist.core import ContextPolicy, Gate, Model, ToolCall
from generalist.tools import Surroundings, Workspace

FOLDERS = st.sampled_from(["a", "b", "a/c"])
FILES = st.sampled_from(["x.txt", "a/x.txt", "b/y.txt", "a/c/z.txt"])
STEPS = st.one_of(
    st.tuples(st.just("write"), FILES, st.sampled_from(["", "one", "two"])),
    st.tuples(st.just("remove"), FILES | FOLDERS, st.none()),
    st.tuples(st.just("move"), FILES, FILES),
    st.tuples(st.just("move"), FOLDERS, FOLDERS),
)


def take(root, action, name, argument):
    path = root / name
    with suppress(OSError):
        if action == "write":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(argument)
        elif action == "move":
            path.rename(root / argument)
        elif path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def contents(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*.txt")}


def named(report, verb):
    listed = re.search(rf"{verb}: (.*?)\.(?: |\])", report)
    return {name for name in listed[1].split(", ") if name.endswith(".txt")} if listed else set()


async def check(root, calls):
    workspace = Workspace(Surroundings(root, root, root), root, gate=Gate, available=list)
    model = Model(None, "", ContextPolicy())
    for steps in calls:
        before = contents(root)
        report = await workspace.watch(ToolCall("1", "python", {"code": ""}), model)
        for step in steps:
            take(root, *step)
        told = await report()
        after = contents(root)

        assert named(told, "Created") == after.keys() - before.keys()
        assert named(told, "Deleted") == before.keys() - after.keys()
        changed = {name for name in before.keys() & after.keys() if before[name] != after[name]}
        assert named(told, "Changed") == changed
    await workspace.aclose()


@pytest.mark.parametrize("platform", [sys.platform, "one without change events"])
@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.lists(STEPS, max_size=5), max_size=5))
def test_the_report_matches_the_difference_between_two_listings(platform, calls):
    with tempfile.TemporaryDirectory() as folder, patch.object(sys, "platform", platform):
        asyncio.run(check(Path(folder).resolve(), calls))
