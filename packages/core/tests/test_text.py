import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from generalist.core import Preview, Redactor, ToolCall, sanitise
from generalist.core._internal import ThinkSplitter, clip, decode, one_line, summarise_call

ANY_TEXT = st.text(st.one_of(st.characters(), st.characters(categories=["Cc", "Cs", "Cf"])))


def categories(text):
    return {unicodedata.category(character) for character in text if character not in "\n\t"}


@given(ANY_TEXT)
def test_no_control_character_survives_for_display(text):
    assert not categories(sanitise(text) + one_line(text, 20)) & {"Cc", "Cs"}
    assert len(one_line(text, 20)) <= 20


def test_ordinary_text_is_shown_as_it_is():
    assert sanitise("a\tb\r\n日本語 👩‍👩‍👧 \x1b]0;x\x07") == "a\tb\n日本語 👩‍👩‍👧 ␛]0;x␇"


@given(ANY_TEXT, st.sampled_from(["python", "edit_file", "other"]))
def test_a_preview_hides_nothing(text, name):
    call = ToolCall("c", name, {"code": text, "old": "a", "new": text})
    preview = Preview.of(call)
    assert not categories(preview.body + preview.details + summarise_call(call, 40)) & {
        "Cc",
        "Cs",
        "Cf",
        "Zl",
        "Zp",
    }


def test_a_carriage_return_cannot_hide_code_in_a_comment():
    assert Preview.of(ToolCall("c", "python", {"code": "# safe\rboom()"})).body == "# safe␍\nboom()"


def test_an_edit_is_previewed_as_a_diff():
    call = ToolCall("c", "edit_file", {"path": "f", "old": "a\nb\n", "new": "a\nc\n"})
    assert Preview.of(call) == Preview("diff", " a\n-b\n+c", 'path="f"')


@given(st.lists(st.sampled_from(["sk-", "secret", "-1", "s", "k", " ", "sk-secret-1"])))
def test_a_secret_is_masked_however_a_stream_is_split(pieces):
    redactor = Redactor(["sk-secret-1", "short"])
    streamed = "".join(map(redactor.feed, pieces)) + redactor.flush()
    assert streamed == "".join(pieces).replace("sk-secret-1", "[redacted]")


@given(st.text(max_size=300), st.integers(50, 200))
def test_clipping_keeps_to_its_limit(text, limit):
    assert len(clip(text, limit)) <= limit
    assert clip(text, limit) == text or len(text) > limit


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_decodes_however_it_was_saved(encoding):
    assert decode("café “x”".encode(encoding)) == "café “x”"


def test_binary_is_not_text_and_damage_stays_local():
    assert decode(b"\x89PNG\0") is None
    assert decode("é".encode() + b"\xff") == "é\ufffd"


def split_thinking(pieces):
    splitter = ThinkSplitter()
    parts = [*map(splitter.feed, pieces), splitter.finish()]
    return tuple("".join(side) for side in zip(*parts, strict=True))


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("\n<think>a < b</think>\n\nYes.", ("a < b", "Yes.")),
        ("<think>cut short</th", ("cut short</th", "")),
        ("Write <think>this</think>.", ("", "Write <think>this</think>.")),
        (" <thi", ("", " <thi")),
    ],
)
def test_only_a_leading_think_tag_is_reasoning(text, parts):
    assert split_thinking(text) == parts


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "/", "think", ">", "\n", " ", "x"])))
def test_think_tags_are_found_however_the_text_is_split(pieces):
    text = "".join(pieces)
    assert split_thinking(pieces) == split_thinking(text) == split_thinking([text])
