import pytest
from textual import events

from generalist import core, render

WORDS = " ".join(f"w{n:04}" for n in range(3000))


async def test_scrolling_leaves_the_end_and_coming_back_follows_it(transcript, conversation):
    async with transcript() as host:
        await host.feed(conversation(50))
        latest = host.rows()
        host.view.scroll_pages(-1)
        assert host.rows()[-2:] == latest[:2]
        assert any(strip.text.endswith("▐") for strip in host.strips())
        host.view.scroll_rows(9)
        assert not host.view.following
        host.view.scroll_rows(1)
        await host.say("new")
        assert host.rows()[-1] == "new"
        assert host.follow_changes == [False, True]


async def test_the_ends_the_wheel_and_the_bookmark(transcript, conversation):
    async with transcript() as host:
        await host.feed(conversation(50))
        host.view.jump_to_top()
        top = host.rows()
        assert top[1] == "\u203a prompt 0."
        assert host.strips()[0].text.endswith("▐")
        host.view.post_message(events.MouseScrollDown(host.view, 1, 1, 0, 0, 0, *[False] * 3))
        await host.pilot.pause()
        marked = host.rows()
        assert marked[:-3] == top[3:]
        assert "set" in host.view.toggle_bookmark()
        host.view.jump_to_latest()
        assert host.rows()[-1] == "answer 49."
        assert "Back" in host.view.toggle_bookmark()
        assert host.rows() == marked


async def test_what_fits_does_not_scroll_or_take_focus(transcript, conversation):
    async with transcript() as host:
        await host.feed(conversation(1))
        host.view.scroll_pages(-1)
        host.view.jump_to_top()
        await host.pilot.click(host.view)
        assert host.view.following
        assert host.focused is None


async def test_a_paused_view_stays_put(transcript):
    call = core.ToolCall("1", "python", {"code": "run()"})
    async with transcript() as host:
        await host.feed(core.TurnStarted())
        await host.feed(core.ToolFinished(call, core.ToolResult("1", "out\n" * 99, "ok")))
        await host.feed(core.TextDelta(WORDS))
        host.view.scroll_rows(-100)
        before = host.rows()
        await host.say(" more\n" * 500)
        host.view.toggle_folded()
        host.view.set_theme(render.LIGHT)
        assert host.rows() == before
        for width in (31, 97, 44):
            await host.pilot.resize_terminal(width, 12)
            assert before[0].split()[0] in host.rows()[0]
        await host.pilot.resize_terminal(60, 12)
        assert host.rows() == before


async def test_every_row_is_passed_once_in_each_direction(transcript):
    text = "## Title\n\n\n- a\n\n---\n\n```\n\n\n}\n}\n```\n|a|\n|-|\n|b|\n\n" * 20
    expected = render.to_ansi(render.MarkdownBlock(text).lines(57, render.DARK), None)
    async with transcript(height=1) as host:
        await host.say(text)
        rows = [row.strip() for row in expected.splitlines()]
        for step, wanted in ((-1, rows[::-1]), (1, ["", *rows])):
            for row in wanted:
                assert host.rows() == [row]
                host.view.scroll_rows(step)


async def test_only_the_screen_is_laid_out(transcript, conversation, laid_out):
    async with transcript() as host:
        await host.feed(conversation(5000))
        host.view.jump_to_top()
        host.view.reveal(host.view.find("answer 2500.")[0])
        await host.pilot.resize_terminal(50, 12)
        assert 0 < len(laid_out) < 40


@pytest.mark.parametrize("text", ["x" * 2**20, "```py\n" + "x = 1\n" * 20_000], ids=len)
async def test_a_huge_open_block_costs_a_screenful(transcript, laid_out, text):
    async with transcript() as host:
        await host.feed(core.TextDelta(text))
        await host.pilot.resize_terminal(50, 12)
        await host.feed(*map(core.TextDelta, "\nend"))
        assert "end" in host.text()
        assert 0 < sum(laid_out) < 30_000
