"""What is left of a program's output once it is plain text."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from generalist.core._internal import TerminalText, clip

DRAWN = {
    "\x1b[1;31mred\x1b[0m \x1b(B\x1b[?25lplain\x07\n": "red plain\n",
    "\x1b]0;title\x07\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\": "link",
    "error\n 10%\r 50%\r100%\r\ndone\n": "error\n100%\r\ndone\n",
    "fetching 100 of 200\rfetching 2\r": "fetching 2",
    "busy\r\x1b[Kdone\n": "done\n",
    "busy\x1b[2K\x1b[1Gdone\n": "done\n",
    "wait |\b/\b-\bok": "wait ok",
    "N\bNA\bA _\bx": "NA x",
    "top\na 1\nb 1\n\x1b[2Aa 2\nb 2\n": "top\na 2\nb 2\n",
    "a 1\nb 1\n\x1b[2A\x1b[2Ka 2\r\x1b[2B": "a 2\nb 1\n",
    "a 1\r\nb 1\r\n\x1b[2F\x1b[Ja 2\r\n": "a 2\r\n",
    "before\n\x1b[H\x1b[2Jone\ntwo\x1b[H\x1b[2Jthree": "before\nthree",
    "a\0b\0c\0d\0e\0f\0g\0h\0i\0": "a␀b␀c␀d␀e␀f␀g␀h␀i␀",
    "caf\ufffd " * 50: "caf\ufffd " * 50,
}


def in_pieces(text, size):
    terminal = TerminalText()
    pieces = [terminal.feed(text[start : start + size]) for start in range(0, len(text), size)]
    return "".join(pieces) + terminal.finish()


@pytest.mark.parametrize(("printed", "seen"), DRAWN.items())
def test_what_a_person_would_see_is_kept(printed, seen):
    assert TerminalText.of(printed) == in_pieces(printed, 1) == in_pieces(printed, 3) == seen


@given(st.lists(st.sampled_from(["a", "語", " ", "\t", "\f", "\n", "\r\n"])), st.integers(1, 900))
def test_plain_text_is_unchanged(parts, size):
    text = "".join(parts) * 40
    assert in_pieces(text, size) == text


CODES = ["ab", "\n", "\r", "\b", "\x1b[", "\x1b", "9", ";", *"ABCDGHJKm", "\0", "\ufffd"]


@given(st.lists(st.sampled_from(CODES)).map("".join), st.integers(1, 9))
def test_no_control_code_is_left(text, size):
    assert not set(in_pieces(text, size)) & set("\x1b\b\0")


def test_lines_that_were_no_progress_frames_are_not_lost_in_silence():
    assert "repr() shows it" in TerminalText.of("name,age\rAnn,31\rBob,40\r")


@pytest.mark.parametrize("size", [100, 4_096, 1_000_000])
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_binary_data_becomes_a_note(size, encoding):
    for data in (random.Random(1).randbytes(200_000), bytes(50_000)):
        seen = in_pieces(f"before\n{data.decode(encoding, 'replace')}\nafter\n", size)
        assert seen.startswith("before\n")
        assert "\nafter\n" in seen
        assert "binary data" in seen
        assert len(seen) < 1_000


def test_clipping_cuts_at_line_ends_and_names_the_lines():
    text = "".join(f"line {n}\n" for n in range(1, 101))
    assert clip(text, 100) == (
        "line 1\nline 2\nline 3\nline 4\n"
        "[... 755 characters left out: lines 5-99 of 100 ...]\nline 100\n"
    )
