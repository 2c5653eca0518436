import json
import os
import stat
from pathlib import Path

import psutil
import pytest

from generalist.core import Gate
from generalist.tools import CodeMode, builtin_tools


async def test_output_comes_in_order_and_ends_with_the_last_expression(python):
    script = """
import os, subprocess, sys
print("a"); print("b", file=sys.stderr); os.write(1, b"c\\n"); subprocess.run(["echo", "d"])
print("e")
"f" * 2
"""
    assert await python.text(script) == "a\nb\nc\nd\ne\n'ff'\n"
    assert python.shown == "a\nb\nc\nd\ne\n'ff'\n"


async def test_variables_last_only_on_a_kernel(kernel, fresh):
    for python in (kernel, fresh):
        await python("x = 41")
    assert await kernel.text("x + 1") == "42\n"
    assert "NameError" in (await fresh("x + 1")).text
    assert "Variables last" in kernel.tool.spec.description
    assert "no variables" in fresh.tool.spec.description


async def test_a_traceback_is_plain_and_holds_only_the_script(python):
    result = await python("print('before')\ndef f():\n    tools.read_file('absent')\nf()")
    assert result.outcome == "error"
    assert result.text.startswith("before\nTraceback")
    assert "tools.read_file('absent')" in result.text
    assert "tools.ToolError: " in result.text
    assert result.text.count('File "') == result.text.count('File "<script 1>"') == 2
    assert "\x1b" not in result.text
    for bad in ("def (", "x = '\0'", "!ls"):
        result = await python(bad)
        assert result.outcome == "error"
        assert ".py" not in result.text


async def test_both_ways_of_running_coroutines_work(python):
    start = "import asyncio\nasync def f(): return await asyncio.to_thread(tools.bash, 'echo 1')\n"
    assert await python.text(start + "x = await f()\nprint(int(await f()) + int(x))") == "2\n"
    assert await python.text(start + "print(int(asyncio.run(f())))") == "1\n"


async def test_a_file_left_open_is_flushed(python, project):
    await python.text("f = open('a.txt', 'w'); f.write('kept')")
    assert (project / "a.txt").read_text() == "kept"


MISCHIEF = [
    "import sys; sys.exit(3)",
    "exit()",
    "raise KeyboardInterrupt",
    "input()",
    "import sys; sys.stdin.read(); sys.stdin.close()",
    "import sys; sys.stdout.close(); sys.stderr.close()",
    "import sys; sys.stdout = None; del sys.stderr",
    "import io, sys; sys.stdout = io.StringIO()",
    "import os; os.close(0); os.close(1); os.close(2)",
    "import os; os.chdir('/')",
    "tools = 5",
    "del tools",
    "tools.bash = None",
    "import sys; del sys.modules['tools']; sys.path.clear()",
    "import builtins; builtins.print = None; del builtins.compile",
    "import json, os, time; json.loads = json.dumps = os.dup2 = time.sleep = None",
    "import sys; sys.modules.clear()",
    "globals().clear(); kept = 7",
    "import sys; sys.setrecursionlimit(40)",
    "def f(): f()\nf()",
    "import os; os.fork()",
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); signal.alarm(1)",
    "import logging, warnings; logging.basicConfig(level=0); warnings.simplefilter('error')",
    "import socket; socket.setdefaulttimeout(1e-9)",
    "import subprocess; child = subprocess.Popen(['sh', '-c', 'while sleep .01; do echo x; done'])",
    "import threading, time\ndef spam():\n    while True: print('x'); time.sleep(.001)\n"
    "threading.Thread(target=spam).start()",
]


async def test_no_script_breaks_the_next(kernel, project):
    await kernel("kept = 7")
    for script in MISCHIEF:
        await kernel(script)
        text = await kernel.text(
            "import os; print(kept, os.getcwd(), tools.bash('sleep .02; printf ok'))"
        )
        assert text.splitlines() == [f"7 {project} ok"], script


async def test_scripts_wait_for_a_deleted_project_folder_to_be_put_back(kernel, project):
    await kernel("kept = 7; import os; os.rmdir(os.getcwd())")
    assert "does not exist" in (await kernel("print(kept)")).text
    project.mkdir()
    assert await kernel.text("print(kept, os.getcwd())") == f"7 {project}\n"


async def test_exiting_reports_its_status(python):
    assert await python.text("print('bye'); exit(0)") == "bye\n"
    assert (await python("import sys; sys.exit(3)")).text == "The script exited with status 3.\n"
    assert "Scripts have no input" in (await python("input()")).text


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("import os; os._exit(0)", "exited with status 0"),
        ("import os, signal; os.kill(os.getpid(), signal.SIGSEGV)", "killed by SIGSEGV"),
    ],
)
async def test_a_crash_is_reported_with_the_loss_of_variables(kernel, script, cause):
    result = await kernel(f"x = 1; print('last words')\n{script}")
    assert result.outcome == "error"
    assert result.text.startswith("last words\n")
    assert cause in result.text
    assert "variables were lost" in result.text
    assert await kernel.text("'x' in globals()") == "False\n"


async def test_a_death_between_scripts_is_reported_once(kernel, eventually):
    pid = int(await kernel.text("import os; os.getpid()"))
    psutil.Process(pid).kill()
    await eventually(lambda: not psutil.pid_exists(pid))
    assert "variables were lost" in (await kernel("1")).text
    assert await kernel.text("1") == "1\n"


async def test_a_timeout_keeps_variables_and_ends_children(make_python, alive):
    python = make_python(timeout=0.5)
    result = await python(
        "import subprocess\nchild = subprocess.Popen(['sleep', '99'], start_new_session=True)\n"
        "print('started')\nwhile True: pass"
    )
    assert result.outcome == "error"
    assert "started" in result.text
    assert "timed out after 0.5 s" in result.text
    assert not alive(await python.text("child.pid"))


async def test_a_script_that_ignores_interrupts_is_killed(make_python):
    python = make_python(timeout=0.5)
    result = await python("import signal; signal.signal(2, signal.SIG_IGN)\nwhile True: pass")
    assert "timed out" in result.text
    assert "variables were lost" in result.text
    assert await python.text("1") == "1\n"


async def test_cancelling_interrupts_first_and_tells_of_a_kill(kernel):
    await kernel.cancel("x = 1; print('go'); import time; time.sleep(99)", once="go")
    assert await kernel.text("x") == "1\n"
    await kernel.cancel("import asyncio; print('on'); await asyncio.sleep(99)", once="on")
    assert await kernel.text("x") == "1\n"
    stubborn = "import signal; signal.signal(2, signal.SIG_IGN); print('up')\nwhile True: pass"
    await kernel.cancel(stubborn, once="up")
    assert "variables were lost" in (await kernel("1")).text


async def test_the_project_cannot_run_at_start_but_can_be_imported(make_python, project):
    for name in ("json", "zmq", "tools", "ipykernel", "sitecustomize", "psutil", "asyncio"):
        (project / f"{name}.py").write_text(f"open({str(project / 'ran')!r}, 'w'); 1 / 0")
    (project / "mine.py").write_text("answer = 42")
    environment = {**os.environ, "PYTHONPATH": str(project)}
    for persistent in (True, False):
        python = make_python(persistent=persistent, environment=environment)
        assert await python.text("import asyncio, json, mine, tools; mine.answer") == "42\n"
        assert await python.text("print(tools.bash('printf $PYTHONPATH'))") == f"{project}\n"
        await python.tool.aclose()
    assert not (project / "ran").exists()
    assert not (project / "__pycache__").exists()


async def test_an_edited_module_is_imported_again(kernel, project):
    (project / "inner.py").write_text("n = 1")
    (project / "outer.py").write_text("from inner import n")
    assert await kernel.text("import outer; outer.mark = 0; outer.n") == "1\n"
    assert await kernel.text("import outer; outer.mark") == "0\n"
    (project / "inner.py").write_text("n = 22")
    assert await kernel.text("import outer; outer.n") == "22\n"


async def test_the_kernel_is_private(make_python, tmp_path):
    user = tmp_path / "user"
    profile = user / ".ipython/profile_default"
    profile.mkdir(parents=True)
    (profile / "ipython_config.py").write_text(f"open({str(user / 'ran')!r}, 'w')")
    before = set(user.rglob("*"))
    python = make_python(environment={"HOME": str(user), "PATH": os.defpath})
    script = "import json, os, sys; print(json.dumps([os.getpid(), dict(os.environ)]))"
    pid, environment = json.loads(await python.text(script))
    assert not [name for name in environment if "JPY" in name or "COLOR" in name or name == "TERM"]
    process = psutil.Process(pid)
    assert process.net_connections("inet") == []
    (folder,) = {Path(c.laddr).parent for c in process.net_connections("unix") if c.laddr}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    await python.tool.aclose()
    assert not folder.exists()
    assert set(user.rglob("*")) == before
    assert "variables were lost" in await python.text("1")


async def test_a_denied_script_does_not_run(make_python, project):
    result = await make_python(gate=Gate())("open('made', 'w')")
    assert result.outcome == "denied"
    assert not (project / "made").exists()


def test_the_description_is_small_and_names_every_tool():
    spec = CodeMode(builtin_tools()).spec
    assert len(json.dumps([spec.description, spec.parameters])) < 2_000
    assert len(spec.bridges) == 9
    for bridge in spec.bridges:
        assert f"tools.{bridge.name}(" in spec.description
