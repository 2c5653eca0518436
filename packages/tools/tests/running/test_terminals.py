import sys

WAIT = """
def until(pattern):
    report = tools.process_read(id, wait_for=pattern)
    assert report["matched"], report
    return report["output"]
"""


async def test_a_repl_in_a_terminal_survives_ctrl_c(make_any_python):
    script = rf"""
id = tools.process_start("{sys.executable} -q", tty=True)
until(">>> ")
tools.process_write(id, "import time; print(6 * 7); time.sleep(99)\n")
until("^42$")
tools.process_write(id, "\x03")
until("KeyboardInterrupt(?s:.*)>>> ")
tools.process_write(id, "print(7 * 8)\n")
until("^56\n>>> ")
tools.process_write(id, "", close=True)
print(tools.process_read(id, wait_for="never")["exit_code"])
"""
    assert await make_any_python().text(WAIT + script) == "0\n"


async def test_a_terminal_is_the_controlling_one_and_ends_with_its_process(make_any_python):
    script = r"""
id = tools.process_start("yes | head -1; stty size </dev/tty; wc -c; sleep 99", tty=True)
print(until("200\n"), end="")
tools.process_write(id, "ab\ncd", close=True)
print(until("5\n").replace(" ", ""), end="")
print(tools.process_stop(id)["running"])
"""
    assert await make_any_python().text(WAIT + script) == "y\n40 200\nab\ncd5\nFalse\n"


async def test_background_output_is_plain_text(make_any_python):
    script = r"""
id = tools.process_start(r"printf 'at 1%%\rat 99%%\n\e[32mport \e[1m80\e[0m> '; read")
print(repr(until("port 80> ")))
"""
    assert await make_any_python().text(WAIT + script) == "'at 99%\\nport 80> '\n"
