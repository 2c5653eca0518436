import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.style import Style

from generalist.tui._composer.draft import Draft, DraftRows

LONG = "\n".join(f"line {number}" for number in range(100))

EDITS = [
    ("one two", "left", "one tw|o"),
    ("one two", "ctrl+b ctrl+b right", "one tw|o"),
    ("one two", "ctrl+left", "one |two"),
    ("one two", "alt+b alt+left alt+f", "one| two"),
    ("one two", "home ctrl+right alt+right", "one two|"),
    ("one\ntwo", "ctrl+a", "one\n|two"),
    ("one\ntwo", "up home ctrl+e", "one|\ntwo"),
    ("one\ntwo", "up up up home down end", "one\ntwo|"),
    ("日本語\nabcd", "up", "日本|語\nabcd"),
    ("one", "backspace", "on|"),
    ("one", "home delete ctrl+d", "|e"),
    ("one two  ", "ctrl+w", "one |"),
    ("one two", "alt+backspace home ctrl+y", "two|one "),
    ("one two", "home alt+d", "| two"),
    ("one\ntwo", "left ctrl+u", "one\n|o"),
    ("one two", "ctrl+left ctrl+k", "one |"),
    ("one", "shift+enter ctrl+j", "one\n\n|"),
    ("ae\u0301", "backspace", "a|"),
    ("a👩\u200d💻", "left", "a|👩\u200d💻"),
    ("one", "escape", "|"),
]


async def test_editing_keys(dashboard):
    async with dashboard() as user:
        for start, keys, expected in EDITS:
            await user.paste(start)
            await user.press(*keys.split(), "|")
            assert user.draft == expected, keys
            await user.press("escape")


async def test_the_composer_grows_then_scrolls(dashboard):
    async with dashboard() as user:
        await user.paste("\n".join(f"row {letter}" for letter in "abcdefghijk"))
        await user.see("↑ row d", "row k")
        await user.press(*["up"] * 10)
        await user.see("› row a", "↓ row h")


async def test_a_long_paste_is_collapsed_and_sent_whole_and_in_order(dashboard):
    async with dashboard() as user:
        for text in ("请看 ", LONG, " 和 ", "x" * 5_000):
            await user.paste(text)
        await user.see("请看 [paste 1: 100 lines] 和 [paste 2: 5,000 characters]")
        await user.say(" [paste 1: 100 lines]", "Noted.")
        assert user.prompts == [f"请看 {LONG} 和 {'x' * 5_000} [paste 1: 100 lines]"]


async def test_a_collapsed_paste_can_be_deleted_or_edited(dashboard):
    async with dashboard() as user:
        await user.paste(LONG)
        await user.paste(LONG)
        await user.press("backspace", "ctrl+x", "backspace", "!")
        await user.see("line 98", "line 9!")
        assert user.draft == LONG[:-1] + "!"


async def test_pasted_escapes_and_markup_are_shown_harmlessly_and_sent_unchanged(dashboard):
    text = "a\x1b]0;x\x07 [bold]b[/] [/oops]"
    async with dashboard() as user:
        await user.paste(text)
        await user.see("a␛]0;x␇ [bold]b[/] [/oops]")
        await user.say("", "Noted.")
        assert user.prompts == [text]


async def test_up_and_down_step_through_prompts_and_keep_the_draft(dashboard):
    async with dashboard() as user:
        for line in ("first", "/etc/hosts\nis big", "/context"):
            await user.say(line)
        await user.session.settled()
    async with dashboard() as user:
        await user.app.workers.wait_for_complete()
        await user.paste("unsent")
        seen = []
        for key in ("up", "up", "up", "down", "down", "down"):
            await user.press(key)
            seen.append(user.draft)
        second = "/etc/hosts\nis big"
        assert seen == [second, "first", "first", second, "unsent", "unsent"]


async def test_up_brings_back_a_cleared_draft(dashboard):
    async with dashboard() as user:
        await user.paste("oops")
        await user.press("escape", "up")
        assert user.draft == "oops"


async def test_the_slash_menu_filters_and_is_chosen_from(dashboard):
    async with dashboard() as user:
        await user.press("/")
        await user.see("/goal", " more", "Tab complete")
        await user.press("c", "o")
        await user.see("/compact", "/copy     Copy the last answer")
        await user.see_no("/goal")
        await user.press("down", "down", "enter")
        assert (user.draft, user.prompts) == ("/copy ", [])
        await user.see("/copy all")
        await user.press("escape")
        await user.see_no("/copy all")
        assert user.draft == "/copy "


async def test_tab_completes_what_is_certain_and_lists_what_is_not(dashboard):
    async with dashboard() as user:
        await user.say("/co", "/compact", "/context", key="tab")
        assert user.draft == "/co"
        await user.press("p", "tab", "r", "tab")
        assert (user.draft, user.prompts) == ("/copy reasoning ", [])


async def test_tab_completes_paths(dashboard, tmp_path):
    (tmp_path / "notes").mkdir()
    for name in ("plan-a.md", "plan-b.md"):
        (tmp_path / "notes" / name).touch()
    async with dashboard() as user:
        await user.say("read @no", "@notes/plan-b.md", key="tab")
        await user.press("tab")
        await user.until(lambda: user.draft == "read @notes/plan-")
        await user.press("b", "tab")
        await user.until(lambda: user.draft == "read @notes/plan-b.md ")


@pytest.mark.parametrize(
    ("editor", "draft", "shown"),
    [("sh -c 'echo \" more\" >> $0'", "some more", "some more"), ("false", "some", "unchanged")],
)
async def test_ctrl_g_edits_in_the_editor(dashboard, monkeypatch, editor, draft, shown):
    monkeypatch.setenv("VISUAL", editor)
    async with dashboard() as user:
        await user.say("some", shown, key="ctrl+g")
        assert user.draft == draft


@given(st.text("ab \n\t日\u0301\x1b", max_size=60), st.integers(4, 12), st.data())
def test_rows_hold_every_place_once_and_fit(text, width, data):
    draft = Draft()
    draft.insert(text)
    draft.caret = data.draw(st.integers(0, len(text)))
    rows = DraftRows(draft, width, 100)
    assert [place for span in rows.spans for place in span] == list(range(len(text) + 1))
    assert draft.caret in rows.spans[rows.caret_row]
    for row in range(len(rows.spans)):
        shown = "".join(segment.text for segment in rows.line(row, Style()))
        assert cell_len(shown) <= width + 1


def test_only_the_text_near_the_caret_is_laid_out():
    draft = Draft()
    draft.insert("word " * 200_000)
    draft.caret = 500_000
    assert len(DraftRows(draft, 80, 8).spans) < 50
