import pytest
from hypothesis import given
from hypothesis import strategies as st

from generalist.core import (
    Decision,
    PermissionRequest,
    TextDelta,
    ToolCall,
    ToolFinished,
    ToolOutput,
    ToolResult,
    ToolStarted,
)
from generalist.render import DARK, CallBlock, PermissionBlock, PreviewBlock

SCRIPT = ToolCall("c", "python", {"code": "go()"})
EDIT = {"path": "a.py", "old": "x\ny", "new": "x\nz"}


def nest(block, number, name, arguments, outcome="ok"):
    call = ToolCall(f"c.{number}", name, arguments)
    block.feed(ToolStarted(call, "c"))
    block.feed(ToolFinished(call, ToolResult(call.id, "why", outcome), "c"))


def test_a_running_script_shows_what_it_is_doing(show):
    now = 0
    block = CallBlock(SCRIPT, clock=lambda: now)
    assert block.feed(ToolStarted(SCRIPT))
    assert not block.feed(TextDelta("a"))
    assert not block.feed(ToolOutput("other", "a"))
    assert show(block) == ["● Running Python · go()"]
    nest(block, 1, "read_file", {"path": "b"}, "error")
    block.feed(ToolStarted(ToolCall("c.2", "bash", {"command": "make"}), "c"))
    block.feed(ToolOutput("c.2", "one\ntwo\n"))
    now = 61
    assert show(block) == [
        "● Running Python · 1m 01s",
        *["  ↳ tools.read_file b ✗", "    │ why", "  ↳ tools.bash make ●"],
        *["    │ one", "    │ two"],
    ]
    assert block.doing == "Running Python: tools.bash make │ two"


def test_a_denial_is_said_once(show):
    block = CallBlock(SCRIPT)
    text = "Permission to run python was denied."
    block.feed(ToolFinished(SCRIPT, ToolResult("c", text, "denied")))
    assert show(block) == ["⊘ Python: denied · go()"]


def test_progress_bars_and_colours_split_anywhere(show):
    block = CallBlock(SCRIPT)
    for character in "\x1b]0;title\x07\x1b[1;31mred\x1b[0m\r\n10%\r\x1b[K50%\r":
        block.feed(ToolOutput("c", character))
        assert "␛" not in "".join(show(block))
    assert show(block)[1:] == ["  │ red", "  │ 50%"]


def test_endless_output_is_counted(show):
    block = CallBlock(SCRIPT)
    for start in range(0, 6000, 1500):
        block.feed(ToolOutput("c", "".join(f"{n}\n" for n in range(start, start + 1500))))
    latest = [f"  │ {n}" for n in range(5995, 6000)]
    assert show(block)[1:] == ["  │ … 5,995 earlier lines", *latest]
    block.unfolded = True
    assert show(block)[-1001:-999] == ["  │ … 5,000 earlier lines", "  │ 5000"]


@pytest.mark.parametrize("call", [SCRIPT, ToolCall("c", "bash", {"command": "seq 3000"})])
@pytest.mark.parametrize("outcome", ["ok", "error"])
def test_unfolding_shows_every_line_of_a_result(show, call, outcome):
    lines = [f"line {number}" for number in range(3000)]
    block = CallBlock(call, ToolResult("c", "\n".join(lines), outcome))
    assert len(show(block)) < 20
    block.unfolded = True
    assert [row for row in show(block) if "line" in row] == [f"  │ {line}" for line in lines]
    assert "line 0\n" in block.text


def test_ten_thousand_calls_are_counted(show):
    block = CallBlock(SCRIPT)
    for number in range(10_000):
        nest(block, number, "read_file", {"path": str(number)})
    assert show(block)[1:3] == ["  … 9,996 other calls", "  ↳ tools.read_file 9996 ✓"]
    block.unfolded = True
    assert len(show(block)) < 220


def test_long_source_is_folded_while_it_runs(show):
    block = CallBlock(ToolCall("c", "python", {"code": "\n".join("abcdefghij")}))
    assert show(block)[-2:] == ["  4 │ d", "  … 6 more lines"]
    block.unfolded = True
    assert show(block)[-1] == "  10 │ j"


def test_a_question_shows_everything(show):
    call = ToolCall("c", "bash", {"command": "echo " + "x" * 40 + "\nrm\u202e", "timeout": 5})
    request = PermissionRequest(call, (Decision.ALLOW_ONCE, Decision.DENY_ONCE), "p")
    assert show(PermissionBlock(request)) == [
        *["The script wants to run bash", "timeout=5", "1 │ echo " + "x" * 31, "  ┆ " + "x" * 9],
        *["2 │ rm<U+202E>", "", "y  allow once", "n  deny once"],
    ]
    assert show(PermissionBlock(request, choices=False))[-1] == "2 │ rm<U+202E>"


@pytest.mark.parametrize(
    ("name", "arguments", "text", "style"),
    [
        ("edit_file", EDIT, "z", DARK.added),
        ("edit_file", EDIT, "y", DARK.removed),
        ("write_file", {"path": "a.rs", "content": "fn a() {}"}, "fn", DARK.keyword),
    ],
)
def test_previews_are_coloured(name, arguments, text, style):
    lines = PreviewBlock.of(ToolCall("c", name, arguments)).lines(40, DARK)
    assert (text, style) in [(part.text, part.style) for line in lines for part in line]


@given(st.text("Q \t\n'\"#/*-+日"), st.integers(1, 50), st.sampled_from(["python", "patch_file"]))
def test_a_preview_hides_nothing(show, text, width, name):
    call = ToolCall("c", name, {"code" if name == "python" else "diff": text})
    assert "".join(show(PreviewBlock.of(call), width)).count("Q") == text.count("Q")
