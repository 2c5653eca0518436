import itertools

from hypothesis import given
from hypothesis import strategies as st
from prompt_toolkit.keys import Keys

from generalist.repl._live.keys import KeyDecoder

PIECES = [
    "\x1b",
    "[",
    "200~",
    "201~",
    "13",
    "55296",
    ";",
    ":",
    "u",
    "27;",
    "~",
    "\r",
    "\t",
    "é",
    "0",
]


def decode(text, cuts=(), *, pausing=False):
    decoder, keys = KeyDecoder(vi=False), []
    edges = [0, *sorted(cuts), len(text)]
    for start, end in itertools.pairwise(edges):
        keys += decoder.feed(text[start:end]) + (decoder.flush() if pausing else [])
    return keys + decoder.flush()


@given(st.text("ab \r\n\t\x1b[字"), st.lists(st.integers(6, 40)))
def test_a_marked_paste_is_one_key_however_slowly_it_comes(text, cuts):
    keys = decode(f"\x1b[200~{text}\x1b[201~", cuts, pausing=True)
    expected = text.replace("\r\n", "\n").replace("\r", "\n")
    assert [(key.key, key.data) for key in keys] == [(Keys.BracketedPaste, expected)]


@given(st.lists(st.text("ab 字", min_size=1), min_size=2), st.lists(st.integers(0, 40)))
def test_a_burst_of_lines_holds_no_enter(lines, cuts):
    keys = decode("\r".join(lines), cuts)
    assert Keys.Enter not in [key.key for key in keys]
    assert "".join(key.data for key in keys) == "\n".join(lines)


@given(st.text("ab \t字", max_size=200))
def test_one_line_and_its_enter_are_sent(line):
    *typed, last = decode(f"{line}.\r")
    assert "".join(key.data for key in typed) == f"{line}."
    assert last.key == Keys.Enter


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_sequence_is_typed_as_an_escape(text):
    assert all(key.key.isprintable() for key in decode(text))
