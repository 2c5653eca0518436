"""What each process may import in order to start. Imports are most of the time that it takes.

If one of these fails, import the newcomer where it is used (docs/architecture.md#start-up).
Change a list or a ceiling only for something that every start needs.
"""

import json
import sys
from contextlib import closing
from pathlib import Path

import pytest

from pseudo_terminal import PseudoTerminal

RECORDER = """
import atexit, json, os, sys

already = set(sys.modules)

def record(moment):
    path = os.path.join(os.path.dirname(__file__), f"{os.path.basename(sys.argv[0])}.{moment}")
    if not os.path.exists(path):
        names = [name for name, module in sys.modules.copy().items() if module]
        with open(path + ".new", "w") as file:
            json.dump(sorted(set(names) - already), file)
        os.replace(path + ".new", path)

def on_event(event, details):
    # On a busy machine, any start would last long enough to get ready for a script.
    if event == "import" and (module := sys.modules.get("generalist.cli._wiring.head_start")):
        module.SECONDS_FOR_MODEL = module.SECONDS_FOR_TERMINAL = 3_600
    if event == "subprocess.Popen" and "generalist_session" in str(details[1]):
        record("launch")

def write(descriptor, data, write=os.write):
    if descriptor == 1 and b"Starting" in data:
        record("prompt")
    return write(descriptor, data)

os.write = write
sys.addaudithook(on_event)
atexit.register(record, "exit")
"""

PYDANTIC = "pydantic_core typing_extensions generalist.core._validators"
HTTP = "anyio h11 httpcore2 httpx2 idna sniffio socksio truststore typing_extensions"
SLOW_IN_STDLIB = {"multiprocessing", "pydoc", "sqlite3", "tarfile", "unittest"}

# These are the libraries and the parts of ours, each with all the modules in it.
SESSION = f"""
    {HTTP}
    generalist.archive generalist.core generalist.host generalist.providers generalist.tools
    generalist.cli._config generalist.cli._console generalist.cli._frontends generalist.cli._wiring
    generalist.gateway._channels.channel generalist.gateway._channels.kinds
    generalist.gateway._extras generalist.gateway._jobs generalist.gateway._settings
    generalist.inference_mlx generalist.repl._settings generalist.tui._settings
"""
CLIENT = f"""
    {PYDANTIC} click pygments rich
    generalist.cli._commands generalist.cli._console generalist.cli._frontends
    generalist.cli._config.options generalist.cli._config.profile
    generalist.core._budget generalist.core._effects generalist.core._errors generalist.core._events
    generalist.core._gate.permissions generalist.core._gate.policies generalist.core._log
    generalist.core._loop.model generalist.core._loop.settings generalist.core._messages
    generalist.core._model.provider generalist.core._protocol generalist.core._session.presence
    generalist.core._gate.handlers generalist.core._session.clients
    generalist.core._text generalist.core._tools
    generalist.gateway._remote generalist.host generalist.render
    generalist.repl._settings generalist.tui._settings
"""
EARLY_PROMPT = """
    click rich._unicode_data rich.cells rich.color rich.color_triplet rich.errors rich.palette
    rich._extension rich._palettes rich.repr rich.segment rich.style rich.terminal_theme
    generalist.cli._commands generalist.cli._config.options generalist.cli._config.profile
    generalist.cli._console.directory generalist.cli._console.exit_status
    generalist.cli._console.process generalist.cli._frontends.live.early_prompt
    generalist.cli._frontends.live.launch generalist.cli._frontends.worktrees.starting
    generalist.cli._frontends.showing generalist.core._errors generalist.core._text generalist.host
    generalist.render._early_prompt generalist.render._keys generalist.render._lines
    generalist.repl._early_look generalist.repl._settings generalist.repl._terminal
    generalist.tui._colours generalist.tui._early_look generalist.tui._settings
"""
EVERY_PROCESS = """
    generalist.cli._main generalist.cli._notebook generalist.cli._version
    generalist.core._lazy generalist.core._limits generalist.core._records generalist.core._settings
"""


@pytest.fixture
def recorder(tmp_path):
    """A folder for PYTHONPATH, where each process leaves the names of its modules."""
    folder = tmp_path / "recorder"
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(RECORDER)
    return folder


def check(record, allowed, *, most_of_ours):
    modules = json.loads(record.read_text())
    parts = f"{allowed} {EVERY_PROCESS}".split()

    def is_allowed(module):
        library = module.partition(".")[0]
        if library in sys.stdlib_module_names or library.startswith("_sysconfigdata"):
            return library not in SLOW_IN_STDLIB
        package = module.removesuffix("._internal")
        return any(
            f"{module}.".startswith(f"{part}.") or part.startswith(f"{package}.") for part in parts
        )

    unexpected = [module for module in modules if not is_allowed(module)]
    assert not unexpected, " ".join(unexpected)
    ours = [module for module in modules if module.startswith("generalist.")]
    assert "generalist.cli._main" in ours
    assert len(ours) <= most_of_ours


def test_run(user, server, recorder):
    user.configure("[kernel]\nstart_early = false")  # On a busy machine, any answer is slow.
    server.play("Hi.")
    done = user.run("run", "--local=m", "hi", env={"PYTHONPATH": str(recorder)})
    assert done.stdout == "Hi.\n"
    allowed = f"{SESSION} {PYDANTIC} click generalist.cli._commands"
    check(recorder / "generalist.exit", allowed, most_of_ours=500)


@pytest.mark.parametrize(
    ("program", "front_end"),
    [
        ("generalist", "generalist.tui platformdirs textual"),
        ("generalist-repl", "generalist.repl prompt_toolkit wcwidth"),
    ],
    ids=["dashboard", "line mode"],
)
def test_a_terminal_and_its_session_process(user, recorder, program, front_end):
    command = [Path(sys.executable).with_name(program), "--local=scripted"]
    env = user.env | {"TERM": "xterm-256color", "PYTHONPATH": str(recorder)}
    session = recorder / "generalist_session.py.exit"
    with closing(PseudoTerminal(command, user.project, env, (100, 24))) as terminal:
        terminal.see("scripted")
        terminal.process.terminate()
        terminal.exit_status()
        terminal.until(session.exists)
    check(recorder / f"{program}.exit", f"{CLIENT} {front_end}", most_of_ours=170)
    check(session, f"{SESSION} {PYDANTIC} generalist.gateway._remote", most_of_ours=500)
    check(recorder / f"{program}.prompt", EARLY_PROMPT, most_of_ours=60)
    assert "asyncio" not in json.loads((recorder / f"{program}.prompt").read_text())
    # The session process is the slower of the two, so nothing slow may come before its launch.
    before_launch = json.loads((recorder / f"{program}.launch").read_text())
    assert not {"asyncio", "pydantic"} & set(before_launch)
