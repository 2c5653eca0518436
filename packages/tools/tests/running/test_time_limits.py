import asyncio
import sys

import pytest

from generalist.core import tool


async def test_the_clock_stops_for_a_tool_with_its_own_timeout(make_any_python):
    async def slow() -> str:
        await asyncio.sleep(1.6)
        return "slow"

    python = make_any_python(tool(slow, has_timeout=True), timeout=1.5)
    script = "print(tools.slow(), tools.bash('sleep 1.6; printf built', timeout=30))"
    assert await python.text(script) == "slow built\n"


@pytest.mark.parametrize("script", ["tools.stuck()", "while True: tools.bash('true')"])
async def test_the_clock_runs_for_other_tools_and_for_endless_calls(make_python, script):
    async def stuck() -> None:
        await asyncio.Event().wait()

    python = make_python(stuck, timeout=0.5, persistent=False)
    assert "timed out after 0.5 s" in (await python(script)).text


async def test_a_command_that_times_out_keeps_what_python_printed(make_any_python, project):
    (project / "slow.py").write_text("import time; print('one'); print(end='two'); time.sleep(99)")
    command = f"{sys.executable} -S slow.py"
    text = await make_any_python().text(f"print(tools.bash({command!r}, timeout=1.5))")
    assert text.startswith("one\ntwo\n[Timed out after 1.5 s")


async def test_a_script_that_is_killed_keeps_its_unfinished_line(make_any_python):
    script = "import signal; signal.signal(2, signal.SIG_IGN)\nprint('one'); print(end='two')\n"
    result = await make_any_python(timeout=1)(script + "while True: pass")
    assert result.text.startswith("one\ntwo\n[The script timed out")
