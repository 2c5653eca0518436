import asyncio
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from textual import events

from generalist.core import (
    ConfigError,
    ProviderError,
    ReasoningDelta,
    StatusReported,
    ToolCall,
)
from generalist.tui import run_tui
from generalist.tui._key_table import KEYS

LINES = "\n".join(f"row {number:03}" for number in range(200))
SHOUT = ToolCall("1", "shout", {"text": "hi"})


def shout(text: str) -> str:
    """Return the text in capitals."""
    return text.upper()


def first_row(user):
    return int(re.search(r"row (\d+)", user.text)[1])


async def test_enter_steers_and_tab_and_alt_enter_follow_up(dashboard):
    go = asyncio.Event()
    async with dashboard(["Wait", go], prompt="start") as user:
        await user.see("Answering", "Esc stop")
        await user.say("later", "follow-up later", key="tab")
        await user.say("last", "follow-up last", key="alt+enter")
        await user.say("now", "steer     now", "F2 queue")
        go.set()
        await user.session.settled()
        assert user.prompts == ["start", "now", "later", "last"]
        await user.see_no("follow-up")


async def test_alt_up_and_f2_restore_queued_text_but_never_over_a_draft(dashboard):
    async with dashboard([asyncio.Event()], prompt="start") as user:
        await user.say("one", key="tab")
        await user.say("two", "follow-up two", key="tab")
        await user.say("draft", key="alt+up")
        assert user.draft == "draft"
        await user.press("ctrl+u", "alt+up")
        await user.until(lambda: user.draft == "two")
        await user.press("ctrl+u", "f2")
        await user.see("r restore")
        await user.press("r")
        await user.see("› one")
        assert user.session.queue.items == ()


@pytest.mark.parametrize("key", ["escape", "ctrl+c"])
async def test_an_interrupt_keeps_the_draft(dashboard, key):
    async with dashboard(["Wait", asyncio.Event()], prompt="start") as user:
        await user.see("Answering")
        await user.say("draft", key=key)
        await user.see_no("Answering")
        assert (user.draft, user.app.return_code) == ("draft", None)


@pytest.mark.parametrize("keys", [["ctrl+c"], ["ctrl+d"], [*"/exit", "enter"]])
async def test_leaving(dashboard, keys):
    async with dashboard() as user:
        await user.press("escape", "ctrl+q", "ctrl+l")
        assert user.app.return_code is None
        await user.press(*keys)
        await user.until(lambda: user.app.return_code == 0)


async def test_f5_and_alt_r_restore_a_failed_prompt(dashboard):
    async with dashboard(ProviderError("No such model.")) as user:
        await user.say("", "No prompt has failed.", key="f5")
        await user.say("try", "No such model.", "F5 last prompt")
        await user.say("draft", "clear your draft first", key="f5")
        await user.press("escape", "f5")
        assert user.draft == "try"
        await user.press("escape", "alt+r")
        assert (user.draft, user.prompts) == ("try", ["try"])


async def test_the_scrolling_ladder(dashboard):
    async with dashboard(LINES, prompt="go") as user:
        await user.see("row 199", "Worked for")
        await user.session.settled()
        page, top = user.app.main_screen.transcript.size.height - 2, first_row(user)
        ladder = {"pageup": -page, "alt+up": -20, "ctrl+up": -3}
        for key, rows in (ladder | {"ctrl+down": 3, "alt+down": 20}).items():
            await user.press(key)
            top += rows
            await user.until(lambda top=top: first_row(user) == top)
        await user.see("Scrolled back")
        await user.say("", "Bookmark set", key="alt+g")
        await user.say("", "Top of transcript.", "row 000", key="shift+home")
        await user.press("alt+g")
        await user.until(lambda: first_row(user) == top)
        await user.say("", "row 199", key="pagedown")
        user.app.post_message(events.MouseScrollUp(None, 0, 23, 0, 0, 0, False, False, False))
        await user.see_no("row 199")
        await user.say("", "Latest — following new messages.", "row 199", key="shift+end")


async def test_ctrl_o_unfolds_tool_output(dashboard):
    call = ToolCall("1", "shout", {"text": "\n".join(f"part{n}" for n in range(9))})
    async with dashboard(call, tools=[shout], prompt="go") as user:
        await user.see("Noted.", "more lines (Ctrl+O)")
        await user.say("", "PART4", "unfolded", key="ctrl+o")


@pytest.mark.parametrize(
    ("key", "shown"),
    [("f1", "What it does"), ("f4", "Pondering"), ("ctrl+f", "Search the conversation")],
)
async def test_a_dialog_opens_and_leaves_the_draft_alone(dashboard, key, shown):
    steps = [ReasoningDelta("Pondering"), "Done."]
    async with dashboard(steps, prompt="go", thinking_display="off") as user:
        await user.see("Done.")
        assert shown not in user.text
        await user.say("draft", shown, key=key)
        await user.press("escape", "!")
        await user.see("› draft!")


async def test_ctrl_r_and_ctrl_p_add_to_the_draft(dashboard, tmp_path):
    (tmp_path / "plan.md").touch()
    async with dashboard() as user:
        await user.say("read", "Noted.")
        await user.say("please ", "History", key="ctrl+r")
        await user.say("", "› please read")
        await user.say("", "plan.md", key="ctrl+p")
        await user.say("", "› please read @plan.md")


async def test_commands_about_the_view(dashboard):
    async with dashboard([ReasoningDelta("Pondering"), "Done."], prompt="go") as user:
        await user.see("Pondering", "Done.")
        await user.say("/thinking-display off")
        await user.see_no("Pondering")
        await user.say("/copy", "Asked the terminal to copy the last answer")
        assert user.app.clipboard == "Done."
        await user.say("/hotkeys", "Suspend")
        await user.say("/search", "Search file names")
        await user.press("escape")
        await user.say("/copy select", "Copy mode")


async def test_a_question_waits_for_copy_mode_to_end(dashboard):
    go = asyncio.Event()
    async with dashboard([go, SHOUT], tools=[shout], policy="standard", prompt="go") as user:
        await user.say("", "Copy mode", key="f3")
        go.set()
        await user.press("x", "f1", "ctrl+c")
        assert (user.app.screen, user.draft) == (user.app.main_screen, "")
        await user.say("", "wants to run shout", "A letter answers", key="f3")
        await user.press("escape")
        await user.see("denied")


async def test_keys_typed_as_a_question_appears_go_to_the_draft(dashboard):
    go = asyncio.Event()
    async with dashboard([go, SHOUT], tools=[shout], policy="standard", prompt="go") as user:
        await user.press("s")
        go.set()
        await user.see("wants to run shout")
        await user.press("a", "y")
        user.session.interrupt()
        await user.see("› say")
        assert "HI" not in user.text


@pytest.mark.parametrize(("bell", "rings"), [(True, 2), (False, 0)])
async def test_the_bell_and_remembered_decisions(dashboard, bell, rings):
    again = ToolCall("2", "shout", {"text": "ho"})
    async with dashboard(SHOUT, again, tools=[shout], policy="standard", bell=bell) as user:
        rung = []
        user.app.bell = lambda: rung.append(1)
        await user.say("go", "A letter answers")
        await user.until(lambda: user.app.screen._ready)
        await user.press("a")
        await user.see("shout allowed by a remembered decision", "Noted.", "F1 help")
        await user.say("/context", "F1 help")
        await user.session.settled()
        assert len(rung) == rings


async def test_the_header_and_footer(dashboard, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree" / "HEAD").write_text("ref: refs/heads/fix/[b]\x1b\n")
    (tmp_path / ".git").write_text("gitdir: tree\n")
    async with dashboard([asyncio.Event()], tools=[shout]) as user:
        await user.see("tiny-1 · scripted", "1 tool · ", "% context", "fix/[b]␛ · yolo")
        await user.say("/goal Ship [/it]", "Goal Ship [/it]")
        await user.press("escape")
        await user.until(lambda: user.rows[1].endswith("paused"))


async def test_the_header_keeps_the_cost_and_drops_whole_parts_as_it_narrows(dashboard):
    async with dashboard(tools=[shout]) as user:
        await user.see("1 tool")
        assert "$" not in user.rows[0]
        for dollars, shown in ((0.001, "<$0.01"), (1234.5, "$1,234.50")):
            status = replace(user.session.status, dollars=dollars)
            user.app._connection.receive(StatusReported(status))
            await user.see(f"% context · {shown}")
        await user.pilot.resize_terminal(36, 24)
        await user.until(lambda: re.fullmatch(r" tiny-1 +\d+% context · \$1,234.50", user.rows[0]))


async def test_a_retry_counts_down(dashboard):
    async with dashboard(ProviderError("Busy.", retryable=True, retry_after=9)) as user:
        await user.say("go")
        await user.until(lambda: re.search(r"Retry 1 of \d in \ds", user.text))


async def test_it_survives_any_size(dashboard):
    async with dashboard(SHOUT, [LINES, asyncio.Event()], tools=[shout], prompt="go") as user:
        await user.see("row 199")
        await user.say("queued 日本語", key="tab")
        await user.paste("/c")
        for size in [(1, 1), (2, 30), (200, 1), (3, 3), (130, 22), (12, 9), (80, 24)]:
            await user.pilot.resize_terminal(*size)
            await user.press("pageup", "o", "backspace", "shift+end")
        await user.see("row 19", "› /c")


async def test_keys_and_deltas_cause_no_layout_and_rest_has_no_timer(dashboard):
    go = asyncio.Event()
    async with dashboard(["One ", go, *["more "] * 200, "end"], prompt="go") as user:
        await user.see("One")
        await user.pilot.pause()
        layouts = []
        user.app.main_screen.screen_layout_refresh_signal.subscribe(user.app, layouts.append)
        await user.press(*"abc")
        go.set()
        await user.see("more end", "Enter send")
        assert layouts == []
        assert user.app.main_screen.status_line.changes_in is None


@pytest.mark.parametrize(
    ("theme", "colours", "dark"),
    [("auto", "", True), ("auto", "0;default;15", False), ("dark", "0;15", True)],
)
async def test_the_theme(dashboard, monkeypatch, theme, colours, dark):
    monkeypatch.setenv("COLORFGBG", colours)
    async with dashboard(theme=theme) as user:
        assert user.app.current_theme.dark is dark


async def test_without_a_terminal_it_says_so():
    with pytest.raises(ConfigError, match="needs a terminal"):
        await run_tui(None)


def test_importing_the_package_does_not_load_textual():
    check = "import sys, generalist.tui; assert 'textual' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_docs_list_every_key():
    page = (Path(__file__).parents[4] / "docs" / "terminal.md").read_text()
    assert "\n".join(f"| {key} | {meaning} |" for key, meaning in KEYS.rows) in page


async def test_sending_from_far_back_shows_the_answer(dashboard):
    async with dashboard("\n".join(f"row {n}" for n in range(99)), "The newest.") as user:
        await user.say("one", "row 98")
        await user.until(lambda: not user.session.status.busy)
        await user.press("shift+home")
        await user.see_no("row 98")
        await user.say("two", "The newest.")


async def test_enter_takes_the_only_command_that_matches_and_tab_indents_a_new_line(dashboard):
    async with dashboard() as user:
        await user.press(*"/usa")
        await user.see("requests and tokens")
        await user.press("enter")
        await user.see("No requests yet")
        await user.paste("def f():")
        await user.press("ctrl+j", "tab")
        await user.until(lambda: user.draft == "def f():\n    ")


async def test_ctrl_c_straight_after_enter_interrupts_and_does_not_leave(dashboard):
    async with dashboard([asyncio.Event()]) as user:
        await user.press(*"go", "enter", "ctrl+c", "x")
        await user.see("› x")
        await user.session.settled()
        assert user.app.return_code is None
