import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual import events

from generalist.tui._terminal.decoder import Decoder


def decode(*reads):
    decoder = Decoder()
    found = [event for text in reads for event in decoder.feed(text)] + decoder.flush()
    assert decoder.patience is None
    return [
        (e.text,) if isinstance(e, events.Paste) else getattr(e, "key", type(e).__name__)
        for e in found
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a ?\r", ["a", "space", "question_mark", "enter"]),
        ("a\r\n", ["a", "enter"]),
        ("\t", ["tab"]),
        ("\n\x01\x7f", ["ctrl+j", "ctrl+a", "backspace"]),
        ("\x1b", ["escape"]),
        ("\x1b\x1b", ["escape", "escape"]),
        ("\x1b\r\x1bg\x1b\x7f", ["alt+enter", "alt+g", "alt+backspace"]),
        ("\x1b[A\x1bOB\x1b[1;5A\x1b[1;2H", ["up", "down", "ctrl+up", "shift+home"]),
        ("\x1b[1;3A\x1b\x1b[A\x1b[1;9A", ["alt+up"] * 3),
        ("\x1bOP\x1b[12~\x1b[[C\x1b[S\x1b[15~\x1b[5~", ["f1", "f2", "f3", "f4", "f5", "pageup"]),
        ("\x1b[13;2u\x1b[27;2;13~", ["shift+enter"] * 2),
        ("\x1b[27u\x1b[99;69u\x1b[57414u\x1b[57441;2u", ["escape", "ctrl+c", "enter"]),
        ("\x1b[0;;" + ":".join(["26085:26412"] * 9) + "u", ["日", "本"] * 9),
        ("\x1b[<64;3;4M\x1b[<0;3;4M\x1b[<0;3;4m", ["MouseScrollUp", "MouseDown", "MouseUp"]),
        ("\x1b[?62;4c\x1b[I\x1b[9999999u\x1b[1;", []),
        ("one\rtwo\r\nthree\r", [("one\ntwo\nthree\n",)]),
        ("x" * 100 + "\r", [("x" * 100,), "enter"]),
        ("\x1b[200~a\r\x1b[A\x03\x1b[201~\r", [("a\n\x1b[A\x03",), "enter"]),
        ("\x1b[200~its end is lost", [("its end is lost",)]),
    ],
)
def test_what_the_terminal_sends(text, expected):
    assert decode(text) == expected


def test_lines_that_come_as_fast_keys_are_not_sent():
    assert decode(*"a\rb\rc") == ["a", ("\nb\nc",)]


PIECES = ["a", "日", "\x01", "\x1b[1;5A", "\x1bOP", "\x1b[13;2u", "\x1b[200~x\r\ny\x1b[201~"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.integers(1, 9))
def test_it_does_not_matter_where_reads_end(text, size):
    assert decode(*(text[i : i + size] for i in range(0, len(text), size))) == decode(text)


@given(st.lists(st.text("\x1b[O<;:0129~uAMa\r\t\x00日", min_size=1, max_size=12), max_size=5))
def test_any_input_is_decoded_and_no_key_types_an_escape(reads):
    assert not any("\x1b" in key for key in decode(*reads) if isinstance(key, str))
