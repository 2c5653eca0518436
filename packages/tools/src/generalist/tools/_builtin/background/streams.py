"""A background command's input and output: two pipes, or a terminal."""

import os
import sys
import termios
from typing import NamedTuple

# This runs inside any sandbox. Otherwise Ctrl-C would also reach the sandbox's own program.
# Python ignores two signals, which the command must not inherit.
_TAKE_TERMINAL = """\
import os, signal, sys
os.login_tty(0)
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execve(sys.argv[1], sys.argv[1:], os.environ | {"TERM": "xterm"})
"""
IN_TERMINAL = (sys.executable, "-I", "-S", "-c", _TAKE_TERMINAL)
"""The words before a command that make the terminal on its input its controlling one."""

_ROWS = 40
_COLUMNS = 200


class Streams(NamedTuple):
    """Four descriptors, each of which must be closed."""

    outlet: int
    """We read here what the command writes to `output`."""
    output: int
    inlet: int
    """We write here what the command reads from `input`."""
    input: int


def pipes() -> Streams:
    outlet, output = os.pipe()
    input_, inlet = os.pipe()
    return Streams(outlet, output, inlet, input_)


def terminal() -> Streams:
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (_ROWS, _COLUMNS))
    return Streams(ours, theirs, os.dup(ours), os.dup(theirs))
