"""Undo asks about no file that a formatter or a script plainly set out to change."""

from contextlib import aclosing

import pytest

from generalist.core import ToolCall
from generalist.core._internal import Checkpoint
from generalist.tools import GitCheckpoints


@pytest.mark.parametrize(
    ("arguments", "is_asked"),
    [
        ({"command": "ruff format ."}, False),
        ({"command": ".venv/bin/black src"}, False),
        ({"command": "npm run format"}, False),
        ({"command": "make fmt"}, False),
        ({"command": "uv run pre-commit run --all-files"}, False),
        ({"code": "for p in Path('.').rglob('*.py'): p.write_text('new')"}, False),
        ({"code": "for p in Path('.').rglob('*.md'): p.write_text('new')"}, True),
        ({"code": "print(list(Path('.').rglob('*.py')))"}, True),
        ({"command": "npm run format -- --check"}, True),
        ({"command": "make test"}, True),
    ],
)
async def test_which_changes_are_asked_about(tmp_path, arguments, is_asked):
    file = tmp_path / "project" / "a.py"
    file.parent.mkdir()
    file.write_text("old")
    async with aclosing(GitCheckpoints(file.parent, tmp_path / "store")) as store:
        await store.begin("turn")
        file.write_text("newer")
        await store.end([ToolCall("1", "program", arguments)], user_was_asked=False)
        plan = await store.plan([Checkpoint(0, "turn", "turn")], can_ask=True)
    assert [doubt.path for doubt in plan.doubts] == (["a.py"] if is_asked else [])
