"""The early prompt keeps every key, wherever the terminal's reads happen to end."""

import os
import random
import sys

import pytest

from generalist.render import _early_prompt
from generalist.render._internal import EarlyDraft, EarlyPrompt, Key, KeyDecoder, Paste
from pseudo_terminal import Emulator

PIECES = ["a", "é", "漢", "😀", "\x7f", "\x1b[D", "\x1b[13;2u", "\x01", "\x1b[200~x\ré\x1b[201~"]


class NoLook:
    encoding = "utf-8"
    fills_screen = False

    def enter(self):
        return ""

    def draw(self, draft):
        return ""

    def leave(self):
        return ""


@pytest.fixture
def terminal(monkeypatch):
    terminal = Emulator((80, 24))
    monkeypatch.setattr(_early_prompt, "_IN", terminal.child_side)
    # On a busy machine, a pause in the test must not look like the end of a sequence.
    monkeypatch.setattr(_early_prompt, "BURST_SECONDS", 60)
    yield terminal
    terminal.hang_up()


@pytest.mark.parametrize("seed", range(20))
def test_the_hand_over_falls_between_two_keys(terminal, seed):
    chance = random.Random(seed)
    text = "".join(chance.choices(PIECES, k=20))
    data = text.encode()
    switch_seconds = sys.getswitchinterval()
    early = EarlyPrompt(NoLook())
    early.show()
    while data:
        size = chance.randint(1, 4)
        terminal.type(data[:size])
        data = data[size:]
        os.sched_yield()
    events = early.hand_over()
    rest = b""
    while _early_prompt._input_waits(0.01):
        rest += os.read(terminal.child_side, 4096)
    early.close()
    assert events + KeyDecoder().feed(rest.decode()) == KeyDecoder().feed(text)
    assert terminal.restored
    assert sys.getswitchinterval() == switch_seconds


def test_a_paste_draws_no_control_character():
    draft = EarlyDraft()
    draft.take(Paste("a\x1b]0;title\x07\x9b\n漢字漢"))
    assert draft.rows(5, 4) == ["title", "  ", "漢字", "漢"]
    draft.take(Key("enter"))
    assert draft.status.isprintable()
