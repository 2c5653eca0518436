"""Sessions that outlive their terminals: the real commands, on pseudo-terminals."""

import os
import re
import shutil
import signal
import subprocess
import sysconfig
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import pytest

import generalist.cli
from generalist.conformance import Call, Reply, ScriptedServer
from generalist.host.live_sessions import LiveSessions
from pseudo_terminal import TIMEOUT, PseudoTerminal, has_ended

DASHBOARD = "generalist"
LINES = "generalist-repl"
READY = {DASHBOARD: "F1 help", LINES: "% context"}
YOLO = "--policy=yolo"
WAITS = """
import os, pathlib, time
kept = 6 * 7
pathlib.Path("began").write_text(str(os.getpid()))
while not os.path.exists("go"):
    time.sleep(0.01)
print("built", kept)
"""


def script(code):
    return Reply("", [Call("python", {"code": code})])


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class User:
    def __init__(self, home, project, stack):
        self.folder = home / ".generalist"
        self.project = project
        self.env = os.environ | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"}
        self.sessions = LiveSessions(self.folder / "live")
        self._stack = stack

    def serve(self, *replies):
        self.server = self._stack.enter_context(ScriptedServer(*replies))
        self.env["OPENAI_BASE_URL"] = self.server.openai_url

    def open(self, program, *arguments, cwd=None):
        command = [Path(sysconfig.get_path("scripts"), program), "--local=m", *arguments]
        terminal = PseudoTerminal(command, cwd or self.project, self.env, (160, 40))
        return self._stack.enter_context(closing(terminal))

    def run(self, *arguments):
        command = [Path(sysconfig.get_path("scripts"), DASHBOARD), "--local=m", *arguments]
        options = {"cwd": self.project, "env": self.env, "stdin": subprocess.DEVNULL}
        return subprocess.run(command, **options, capture_output=True, text=True, timeout=TIMEOUT)

    @property
    def live(self):
        (live,) = self.sessions.all()
        return live

    @property
    def process(self):
        return psutil.Process(int(self.live.lock_file.read_text()))

    def wait_for(self, state, terminals=0):
        wanted = (state, terminals)
        wait_until(lambda: (self.live.record.state, self.live.record.terminals) == wanted)

    def wait_for_script(self, terminal):
        began = self.project / "began"
        terminal.until(lambda: began.exists() and began.read_text())
        return psutil.Process(int(began.read_text()))

    def let_script_end(self):
        (self.project / "go").touch()


@pytest.fixture
def user(home, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    with ExitStack() as stack:
        yield User(home, project, stack)


def test_python_starts_while_the_model_thinks_and_runs_the_first_script(user):
    user.serve(Reply("", [Call("python", {"code": WAITS})], stall_after=0), "It is built.")
    terminal = user.open(LINES, YOLO, "build")
    terminal.until(lambda: user.server.requests)

    def kernels():
        found = []
        for child in user.process.children():
            with suppress(psutil.Error):
                if any(word.endswith("guest/__main__.py") for word in child.cmdline()):
                    found.append(child)
        return found

    terminal.until(kernels)
    early = kernels()
    user.server.release()
    assert user.wait_for_script(terminal) in early
    user.let_script_end()
    terminal.until(lambda: len(user.server.requests) == 2)


@pytest.mark.parametrize(
    ("program", "loss"), [(DASHBOARD, "hang-up"), (LINES, "end of input"), (LINES, "kill")]
)
def test_a_turn_and_its_variables_outlive_the_terminal(user, program, loss):
    user.serve(script(WAITS), "It is built.", script("print('still', kept)"), "All there.")
    # As under `nohup`, only the end of its input then tells the client.
    signal.signal(signal.SIGHUP, signal.SIG_IGN if loss == "end of input" else signal.SIG_DFL)
    try:
        first = user.open(program, YOLO, "build")
    finally:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
    user.wait_for_script(first)
    if loss == "kill":
        first.process.kill()
    else:
        first.hang_up()
    user.wait_for("working")
    user.let_script_end()
    user.wait_for("done")

    second = user.open(program, "attach")
    second.see("built 42", "It is built.", READY[program])
    second.type("look\r")
    second.see("still 42", "All there.")
    process = user.process
    second.type("/exit\r")
    assert second.exit_status() == 0
    assert f"To go on: {program} --resume" in second.text
    assert list((user.folder / "live").iterdir()) == []
    wait_until(lambda: has_ended(process))


def test_an_idle_session_ends_with_its_terminal(user):
    user.serve()
    terminal = user.open(DASHBOARD)
    terminal.see(READY[DASHBOARD])
    process = user.process
    terminal.hang_up()
    wait_until(lambda: has_ended(process))
    assert user.sessions.all() == []


def test_a_background_process_keeps_its_session(user):
    user.serve(script("tools.process_start('sleep 600')"), "It runs.")
    first = user.open(LINES, YOLO, "serve")
    first.see("It runs.")
    user.wait_for("done", terminals=1)
    first.hang_up()
    user.wait_for("done")
    second = user.open(LINES, "attach")
    second.see("It runs.", READY[LINES])
    second.type("/ps\r")
    second.see("Background processes", "running")


def test_a_question_waits_and_only_the_last_terminal_ends_the_session(user):
    user.serve(script("open('made', 'w').close()"), "It is made.")
    first = user.open(LINES, "make it")
    first.see("deny once")
    first.hang_up()
    user.wait_for("waiting")
    id = user.live.shown_id

    elsewhere = user.open(LINES, "attach", id[:-2], cwd=user.project.parent)
    here = user.open(DASHBOARD, "attach")
    elsewhere.see("deny once")
    here.see("A letter answers")
    assert not (user.project / "made").exists()
    here.type("y")
    elsewhere.see("It is made.")
    here.see("It is made.")

    here.type("/exit\r")
    assert here.exit_status() == 0
    assert f"still running. To go back: generalist attach {id}" in here.text
    elsewhere.type("/exit\r")
    assert elsewhere.exit_status() == 0
    assert f"-C{user.project}--resume{id}" in "".join(elsewhere.text.split())
    assert user.sessions.all() == []


@pytest.mark.parametrize("way_back", ["attach", "--continue"])
def test_a_goal_pauses_when_the_terminal_is_lost(user, way_back):
    user.serve(script(WAITS), "One step is done.")
    first = user.open(LINES, YOLO, "/goal finish")
    user.wait_for_script(first)
    first.hang_up()
    user.wait_for("working")
    user.let_script_end()
    user.wait_for("done")
    second = user.open(LINES, "attach")
    second.see("One step is done.", "paused")
    assert len(user.server.requests) == 2

    id = user.live.shown_id
    user.process.kill()
    second.exit_status()
    user.open(LINES, *(["attach", id] if way_back == "attach" else [way_back])).see(
        "The goal is paused"
    )
    assert len(user.server.requests) == 2


def test_a_start_brings_back_a_worker_that_died(user):
    user.serve()
    lock = user.folder / "jobs/worker.lock"

    def worker():
        wait_until(lambda: lock.read_text().isdigit())
        return psutil.Process(int(lock.read_text()))

    try:
        assert user.run("cron", "add", "0 0 29 2 *", "Leap.").returncode == 0
        first = worker()
        first.kill()
        wait_until(lambda: has_ended(first))
        user.open(LINES).see("now runs again")
        assert worker() != first
    finally:
        assert user.run("jobs", "worker", "--stop").returncode == 0
    assert lock.read_text() == ""


def test_detach_leaves_the_goal_running_and_continue_attaches(user):
    done = script("update_goal('complete')")
    user.serve(script(WAITS), "One step is done.", done, "All is done.")
    first = user.open(DASHBOARD, YOLO, "/goal finish")
    user.wait_for_script(first)
    first.type("/detach\r")
    assert first.exit_status() == 0
    assert first.restored
    live = user.live
    assert f"generalist attach {live.shown_id}" in first.text
    user.let_script_end()
    user.wait_for("done")
    assert len(user.server.requests) == 4

    refused = user.open(LINES, "--continue", "--policy=lockdown", "remove it all")
    assert refused.exit_status() == 2
    assert "--policy cannot apply" in refused.text
    user.open(LINES, "--continue", YOLO).see("All is done.")
    assert (user.live.id, user.live.record.terminals) == (live.id, 1)
    assert len(list(user.folder.rglob("*.jsonl"))) == 1


def test_background_prints_the_id_and_takes_more_work(user):
    user.serve("First.", "Second.")
    started = user.run("--background", "one")
    id = started.stdout.strip()
    assert (started.returncode, user.live.shown_id) == (0, id)
    assert user.run("--background", "--resume", id, "two").stdout.strip() == id
    wait_until(lambda: len(user.server.requests) == 2)
    user.wait_for("done")
    assert user.server.requests[-1].prompts == ["one", "two"]

    process = user.process
    process.terminate()
    wait_until(lambda: has_ended(process))
    user.open(LINES, "attach", id).see("Second.", "goes on from its journal")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--background"], "needs a task"),
        (["--background", "--resume", "nothing", "go on"], "nothing"),
        (["attach"], "needs a terminal"),
    ],
)
def test_what_cannot_start_leaves_no_session(user, arguments, error):
    user.serve()
    result = user.run(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert error in result.stderr
    assert user.sessions.all() == []


def test_sigterm_to_the_client_ends_the_work(user):
    user.serve(script(WAITS))
    terminal = user.open(DASHBOARD, YOLO, "build")
    kernel = user.wait_for_script(terminal)
    terminal.process.terminate()
    assert terminal.exit_status() == 130
    assert terminal.restored
    assert user.sessions.all() == []
    assert has_ended(kernel)


def test_a_crash_is_explained_and_the_journal_resumes(user):
    user.serve(script(WAITS))
    terminal = user.open(DASHBOARD, YOLO, "build the thing")
    kernel = user.wait_for_script(terminal)
    user.process.kill()
    assert terminal.exit_status() == 1
    assert terminal.restored
    assert "ended unexpectedly" in terminal.text
    wait_until(lambda: has_ended(kernel))
    id = re.search(r"--resume ([a-z0-9]+)", terminal.text)[1]
    user.open(LINES, "attach", id).see("build the thing", "ended abruptly")


@pytest.fixture
def upgrade(user, tmp_path):
    """The commands run from a copy of the package, one of whose files this replaces."""
    installed = tmp_path / "installed" / "generalist" / "cli"
    shutil.copytree(Path(generalist.cli.__file__).parent, installed)
    user.env["PYTHONPATH"] = str(tmp_path / "installed")
    version = installed / "_version.py"
    return lambda: shutil.copy(version, installed / "new").replace(version)


def test_an_upgrade_stops_the_session_before_it_mixes_two_releases(user, upgrade):
    user.serve(script("1"), "Done.")
    terminal = user.open(LINES, YOLO)
    terminal.see(READY[LINES])
    upgrade()
    terminal.type("calculate\r")
    assert terminal.exit_status() == 1
    assert "was upgraded" in terminal.text
    assert user.sessions.all() == []


def test_the_next_terminal_learns_of_an_upgrade_that_nobody_saw(user, upgrade):
    upgraded = threading.Event()
    user.serve(lambda request: upgraded.wait(TIMEOUT) and script("1"), "Done.")
    user.run("--background", YOLO, "calculate")
    wait_until(lambda: user.server.requests)
    upgrade()
    upgraded.set()
    wait_until(lambda: not user.sessions.all())
    user.open(LINES, "attach").see("calculate", "was upgraded")


def test_a_terminal_that_attached_later_sees_the_closing_warnings(user):
    user.serve("Done.")
    user.run("hooks", "add", "--event=agent_end", "--", "echo too late; exit 1")
    user.run("--background", "work")
    terminal = user.open(LINES, "attach")
    terminal.see("Done.", READY[LINES])
    terminal.type("/exit\r")
    assert terminal.exit_status() == 0
    assert "too late" in terminal.text


def test_with_no_place_for_a_socket_the_session_stays_in_the_terminal(user):
    user.serve("Hello.")
    user.folder.mkdir()
    (user.folder / "live").touch()
    terminal = user.open(LINES, "hi")
    terminal.see("This session ends with its terminal.", "Hello.")
    terminal.type("/exit\r")
    assert terminal.exit_status() == 0
