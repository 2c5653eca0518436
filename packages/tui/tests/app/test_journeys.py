"""The real command, on a pseudo-terminal."""

import base64
import re
import shlex
import signal
import sys
import termios

import pytest

from generalist.conformance import Call, Reply

READY = "% context"


def test_a_script_is_allowed_and_the_answer_copied(launch):
    script = Call("python", {"code": "print(len(tools.list_directory('.')) + 42)"})
    terminal = launch(Reply("Let me see.", [script]), "It is \x1b]0;x\x07 **42**.")
    terminal.type("how many?\r")  # before it has started
    terminal.see("wants to run python", "A letter answers")
    rows = terminal.screen.buffer.values()  # the letters turn bold once they can answer
    terminal.until(lambda: any(row[4].data == "s" and row[4].bold for row in rows))
    assert terminal.screen.title == "Needs you · how many? · generalist"
    terminal.type("s")
    terminal.see("It is ␛]0;x␇ 42.", "↳ tools.list_directory", "code mode / ", "F1 help")
    assert terminal.bells == 2
    terminal.type("/copy\r")
    terminal.see("Asked the terminal")
    assert terminal.screen.title == "Ready · how many? · generalist"
    assert b"\x1b]52;c;" + base64.b64encode("It is ␛]0;x␇ **42**.".encode()) in terminal.raw
    terminal.type("\x03")
    assert terminal.exit_status() == 0
    assert terminal.restored
    assert b"\x1b]0;" not in terminal.raw
    assert b"--resume" in terminal.raw.rpartition(b"\x1b[?1049l")[2]


def test_pastes_input_methods_and_broken_bytes(launch):
    terminal = launch("First.", "Second.")
    terminal.see(READY)
    terminal.type("one\rtwo\rthree")
    terminal.see("› one\n", "three")
    terminal.type("\r")
    terminal.see("First.")
    big = "long line\n" * 20_000
    terminal.type(b"\x1b[0;;26085:26412u\xff")
    terminal.type(f"\x1b[200~{big}\x1b[201~語")
    terminal.see("日本\ufffd[paste 1: 20,000 lines]語")
    terminal.resize(1, 1)
    terminal.read(0.2)
    terminal.resize(130, 30)
    terminal.see("% context (", "20,000 lines")
    terminal.type("\x15short\r")
    terminal.see("Second.")
    assert terminal.prompts() == ["one\ntwo\nthree", "short"]


def test_copy_mode_frees_the_mouse_and_draws_nothing(launch):
    terminal = launch(Reply("Begin " + "more " * 10 + "end.", pause=0.1), arguments=["go"])
    terminal.see("Begin")
    assert terminal.screen.title.startswith("Working · ")
    terminal.type("\x1bOR")
    terminal.see("Copy mode")
    terminal.until(lambda: not terminal.is_on(1000))
    before = terminal.raw
    terminal.until(lambda: terminal.bells)
    assert re.sub(rb"\x1b\]2;.*?\x07", b"", terminal.raw.removeprefix(before)) == b"\x07"
    terminal.type("\x1b")
    terminal.see("end.", "F1 help")
    assert terminal.is_on(1000)


def test_work_goes_on_while_the_terminal_is_not_reading(launch):
    terminal = launch("Done.", size=(200, 60))
    terminal.see(READY)
    termios.tcflow(terminal.child_side, termios.TCOOFF)
    terminal.type("go\r")
    terminal.until(terminal.prompts)
    termios.tcflow(terminal.child_side, termios.TCOON)
    terminal.see("Done.")


def test_the_editor_has_the_terminal(launch):
    terminal = launch(VISUAL="sh -c 'echo Editing; read line; echo \"$line\" >> $0'")
    terminal.type("from ")
    terminal.see("› from")
    terminal.type("\x07")
    terminal.see("Editing")
    assert terminal.restored
    terminal.type("the editor\r")
    terminal.see("› from the editor", "% context")


def test_ctrl_z_and_fg(launch, command):
    terminal = launch(program=["bash", "--norc", "--noediting", "-i"], HISTFILE="/dev/null")
    terminal.type(f"{shlex.join(command)}\r")
    terminal.see(READY)
    terminal.type("draft\x1a")
    terminal.see("Stopped")
    assert terminal.restored
    terminal.screen.reset()
    terminal.type("fg\r")
    terminal.see("› draft", "% context")
    assert terminal.screen.title.startswith("Ready · ")
    terminal.type("\x03")
    terminal.until(lambda: terminal.restored)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_restores_the_terminal_and_keeps_the_draft(launch, number):
    terminal = launch()
    terminal.type("unsent")
    terminal.see("› unsent", READY)
    terminal.process.send_signal(number)
    terminal.exit_status()
    assert terminal.restored
    assert b"Traceback" not in terminal.raw
    terminal = launch()
    terminal.see(READY)
    terminal.type("\x12")
    terminal.see("unsent")


def test_it_ends_when_the_terminal_goes(launch):
    terminal = launch(Reply("Begin and so on", stall_after=2), arguments=["go"])
    terminal.see("Begin")
    terminal.hang_up()
    assert terminal.process.wait(20) in (0, 130)


def test_no_color(launch):
    terminal = launch("# Title\n`code`", arguments=["go"], NO_COLOR="1")
    terminal.see("Title", "F1 help")
    assert not re.search(rb"[\[;][34]8;", terminal.raw)


CRASH = """
import asyncio
from generalist.core import Agent, Session
from generalist.tui import run_tui

class Model:
    name = model = "m"
    async def aclose(self): pass

class Broken(Session):
    async def complete(self, text):
        raise LookupError

async def main():
    async with Broken(Agent(Model())) as session:
        try:
            await run_tui(session)
        except LookupError:
            print("It came to the caller.")

asyncio.run(main())
"""


def test_a_crash_restores_the_terminal_and_is_raised(launch):
    terminal = launch(program=[sys.executable, "-c", CRASH])
    terminal.see(READY)
    terminal.type("/")
    assert terminal.exit_status() == 0
    assert terminal.restored
    assert terminal.raw.endswith(b"\x1b[?25hIt came to the caller.\r\n")


def test_a_paste_that_lost_its_end_still_arrives(launch):
    terminal = launch()
    terminal.see(READY)
    terminal.type("\x1b[200~its end is lost")
    terminal.see("› its end is lost")
