import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from generalist.render._internal import Key, KeyDecoder, Mouse, Paste

ENTER = Key("enter")


@pytest.fixture(autouse=True)
def terminal_that_marks_pastes(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("TMUX", raising=False)


def decode(*reads, pausing=False):
    decoder = KeyDecoder()
    events = []
    for text in reads:
        events += decoder.feed(text)
        if pausing:
            events += decoder.flush()
    events += decoder.flush() + decoder.end_paste()
    assert not decoder.is_holding
    return events


def cut(text, places):
    return [text[start:end] for start, end in itertools.pairwise([0, *sorted(places), len(text)])]


def text_of(events):
    return "".join(event.text if isinstance(event, Paste) else event.name for event in events)


def ctrl(name):
    return Key(name, ctrl=True)


def alt(name):
    return Key(name, alt=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a ?\r", [Key("a"), Key(" "), Key("?"), ENTER]),
        ("a\r\n", [Key("a"), ENTER]),
        ("\t\x1b[Z", [Key("tab"), Key("tab", shift=True)]),
        ("\n\x01\x7f", [ctrl("j"), ctrl("a"), Key("backspace")]),
        ("\x1b", [Key("escape")]),
        ("\x1b\x1b", [Key("escape")] * 2),
        ("\x1b\r\x1bg\x1b\x7f\x1bO", [alt("enter"), alt("g"), alt("backspace"), alt("O")]),
        ("\x1b[A\x1bOB\x1b[1;2H", [Key("up"), Key("down"), Key("home", shift=True)]),
        ("\x1b[1;5D\x1bOd\x1b[5D", [ctrl("left")] * 3),
        ("\x1b[1;3A\x1b\x1b[A\x1b[1;9A", [alt("up")] * 3),
        ("\x1bOP\x1b[12~\x1b[[C\x1b[S\x1b[15~", [Key(f"f{n}") for n in range(1, 6)]),
        ("\x1b[13;2u\x1b[27;2;13~", [Key("enter", shift=True)] * 2),
        ("\x1b[27u\x1b[99;69u\x1b[57414u\x1b[57441;2u", [Key("escape"), ctrl("c"), ENTER]),
        ("\x1b[97;2u", [Key("A")]),
        ("\x1b[0;;" + ":".join(["26085:26412"] * 9) + "u", [Key("日"), Key("本")] * 9),
        ("\x1b[<64;3;4M\x1b[<66;3;4M", [Mouse("scroll_up", 2, 3, 0)]),
        ("\x1b[<0;3;4M\x1b[<32;4;4M", [Mouse("down", 2, 3, 1), Mouse("move", 3, 3, 1)]),
        ("\x1b[?62;4c\x1b[I\x1b[9999999u\x1b[1;", []),
        ("one\rtwo\r\nthree\r", [Paste("one\ntwo\nthree\n")]),
        ("x" * 100 + "\r", [Paste("x" * 100), ENTER]),
        ("!" + "x" * 100 + "\r", [Key("!"), Paste("x" * 100), ENTER]),
        ("!" + "x" * 100, [Paste("!" + "x" * 100)]),
        ("\x1b[200~a\r\x1b[A\x03\x1b[201~\r", [Paste("a\n\x1b[A\x03"), ENTER]),
    ],
)
def test_what_the_terminal_sends(text, expected):
    assert decode(text) == expected


def test_typing_is_not_held_back():
    decoder = KeyDecoder()
    assert decoder.feed("a\x1b[D") == [Key("a"), Key("left")]
    assert not decoder.is_holding


def test_lines_that_come_as_fast_keys_are_not_sent():
    assert decode(*"a\rb\rc") == [Key("a"), Paste("\nb\nc")]


def test_ctrl_c_ends_a_paste_whose_end_was_lost():
    decoder = KeyDecoder()
    assert decoder.feed("\x1b[200~lost") + decoder.flush() == []
    assert decoder.feed("\x03") + decoder.flush() == [Paste("lost")]


@given(st.text("ab \r\n\t\x1b[字"), st.lists(st.integers(6, 40)))
def test_a_marked_paste_is_one_event_however_slowly_it_comes(text, places):
    events = decode(*cut(f"\x1b[200~{text}\x1b[201~", places), pausing=True)
    assert events == [Paste(text.replace("\r\n", "\n").replace("\r", "\n"))]


@given(st.lists(st.text("ab 字", min_size=1), min_size=2), st.lists(st.integers(0, 40)))
def test_a_burst_of_lines_holds_no_enter(lines, places):
    events = decode(*cut("\r".join(lines), places))
    assert ENTER not in events
    assert text_of(events) == "\n".join(lines)


@given(st.text("ab \t字", max_size=200))
def test_one_line_and_its_enter_are_sent(line):
    *typed, last = decode(f"{line}.\r")
    assert text_of(typed) == f"{line}."
    assert last == ENTER


WHOLE = ["a", "日", "\x01", "\x1b[1;5A", "\x1bOP", "\x1b[13;2u", "\x1b[200~x\r\ny\x1b[201~"]


@given(st.lists(st.sampled_from(WHOLE), max_size=8).map("".join), st.lists(st.integers(0, 80)))
def test_it_does_not_matter_where_reads_end(text, places):
    assert decode(*cut(text, places)) == decode(text)


SCRAPS = [*"\x1b[O<;:0~uAM\r\t\x00é", "200~", "201~", "13", "27;", "55296"]


@given(st.lists(st.lists(st.sampled_from(SCRAPS)).map("".join), max_size=5))
def test_any_input_is_decoded_and_no_key_types_a_control_character(reads):
    for event in decode(*reads):
        if isinstance(event, Key):
            assert event.name >= " "
            event.name.encode()


@pytest.mark.parametrize("term", ["linux", "vt100", "screen", ""])
@pytest.mark.parametrize("line", ["!rm *", "  !ls", "!" + "x" * 100])
def test_where_pastes_are_not_marked_a_shell_command_must_be_typed(monkeypatch, term, line):
    monkeypatch.setenv("TERM", term)
    assert decode(line) == [Paste(line)]
    assert decode(f"{line}\r") == [Paste(line), ENTER]
    assert decode("!ls\r") == [Key("!"), Key("l"), Key("s"), ENTER]
