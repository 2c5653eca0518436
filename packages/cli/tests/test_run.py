import json
import os
import pty
import select
import signal
import socket
import time
from contextlib import suppress

import psutil
import pytest

from generalist.conformance import Call, Failure, Reply, ScriptedServer

LOCAL = ("run", "--local", "m")
YOLO = (*LOCAL, "--policy", "yolo")
ESCAPE = "\x1b]0;title\x07\x9b2J"


def wait_for(path):
    deadline = time.monotonic() + 30
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("provider", ["local", "anthropic"])
def test_a_task_is_done_with_the_answer_alone_on_stdout(user, server, script, provider):
    code = "tools.write_file('out.txt', 'quiet' + 'ly'); print(6 * 7); tools.read_file('out.txt')"
    server.play(script(code, "Let me see."), "It is 42.")
    done = user.main(
        *("run", "--provider", provider, "--model", "m", "--policy", "yolo", "Work", "it", "out"),
        env={"ANTHROPIC_API_KEY": "key"},
    )

    assert (done.returncode, done.stdout) == (0, "It is 42.\n")
    assert (user.project / "out.txt").read_text() == "quietly"
    for shown in ("Let me see.", "out.txt", "✓ Printed", "│ 42", "1 file changed (+1 -0)"):
        assert shown in done.stderr
    assert b"Work it out" in server.requests[0].raw
    assert "42" in json.dumps(user.sent["messages"][-1])
    assert b"quietly" not in server.requests[1].raw


def test_python_is_the_only_tool_and_the_prompt_is_small(user, server):
    server.play("Hi.")
    user.main(*LOCAL, "hi")
    assert [tool["function"]["name"] for tool in user.sent["tools"]] == ["python"]
    assert len(json.dumps([user.sent["messages"][0], user.sent["tools"]])) < 6_000
    assert time.strftime("%Y") not in user.sent["messages"][0]["content"].split("Working")[0]
    assert "<host-note>Today is" in user.sent["messages"][1]["content"]


def test_without_code_mode_tools_are_direct_and_reading_the_project_needs_nobody(user, server):
    user.configure("[agent]\ncode_mode = false")
    (user.project / "a.txt").write_text("inside")
    (user.project.parent / "b.txt").write_text("outside")
    server.play(*(Reply(calls=[Call("read_file", {"path": p})]) for p in ("a.txt", "../b.txt")))
    done = user.main(*LOCAL, "read")

    offered = {each["function"]["name"] for each in user.sent["tools"]}
    assert (done.returncode, offered & {"python", "bash", "weather"}) == (3, {"bash", "weather"})
    assert user.sent["messages"][-1]["content"] == "inside"


def test_the_fenced_format_runs_the_block_and_drops_invented_output(user, server):
    server.play("```python\nopen('made', 'w').close(); print('real')\n```\nINVENTED", "Made.")
    done = user.main(*YOLO, "--tool-format", "fenced", "go")

    assert (done.returncode, done.stdout) == (0, "Made.\n")
    assert (user.project / "made").exists()
    assert "tools" not in user.sent
    assert "real" in user.sent["messages"][-1]["content"]
    assert "INVENTED" not in json.dumps(user.sent) + done.stderr


def test_a_fenced_block_is_only_text_unless_that_format_was_chosen(user, server):
    block = "```python\nopen('made', 'w')\n```"
    server.play(block, f"It is only an example:\n{block}")
    assert "open('made'" in user.main(*YOLO, "go").stdout
    assert not (user.project / "made").exists()


def test_a_move_to_the_fenced_format_is_remembered_until_the_user_undoes_it(user, server):
    server.play("", "", "", "```python\nprint(6 * 7)\n```", "It is 42.")
    done = user.main(*YOLO, "go")
    assert (done.returncode, done.stdout) == (0, "It is 42.\n")
    assert "from now on it uses the fenced format" in done.stderr

    def offers_tools(*arguments):
        server.play("Hi.")
        user.main(*arguments, "hi")
        return "tools" in user.sent

    assert not offers_tools(*YOLO)
    assert offers_tools("run", "--local", "another")
    assert offers_tools(*YOLO, "--tool-format=native")
    assert offers_tools(*YOLO)


@pytest.mark.parametrize(
    ("tool_calls", "flags", "is_fenced"),
    [(False, (), True), (True, (), False), (False, ("--tool-format=native",), False)],
)
def test_a_template_with_no_tool_calls_starts_in_the_fenced_format(
    user, tool_calls, flags, is_fenced
):
    with ScriptedServer("Hi.", vendor="llamacpp", tool_calls=tool_calls) as server:
        user.env["OPENAI_BASE_URL"] = server.openai_url
        done = user.main(*YOLO, *flags, "hi")

    assert (done.returncode, done.stdout) == (0, "Hi.\n")
    assert ("tools" not in server.requests[0].body) == is_fenced
    assert ("m has no tool calls" in done.stderr) == is_fenced


@pytest.mark.parametrize(
    ("arguments", "piped", "prompt"),
    [
        (("run", "--local", "m", "--query", "Sum"), b"1 2\n", "Sum\n\n1 2"),
        (("run", "--local", "m"), "café\r\n".encode("utf-16"), "café"),
        (("--local", "m", "run", "one", "--max-tokens", "9", "two"), None, "one two"),
        (("--local", "run", "run"), None, "run"),
        (("run", "--local", "say hello"), None, "say hello"),
        (("run", "--local", "--", "--help"), None, "--help"),
    ],
)
def test_ways_to_give_the_task(user, server, arguments, piped, prompt):
    server.play("Ok.")
    assert user.main(*arguments, piped=piped).returncode == 0
    assert user.prompts == [prompt]


def test_json_gives_one_event_a_line_and_the_trajectory_has_them_too(user, server, script):
    server.play(script("print('out')"), "Done.")
    done = user.main(*YOLO, "--json", "--record-trajectory", "run.jsonl", "go")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    trajectory = user.project / "run.jsonl"
    header, *recorded = map(json.loads, trajectory.read_text().splitlines())

    assert events[-1] == {"type": "turn_ended", "outcome": "done", "answer": "Done.", "reason": ""}
    assert "".join(e["text"] for e in events if e["type"] == "tool_output") == "out\n"
    assert (header["version"], trajectory.stat().st_mode & 0o777) == (1, 0o600)
    assert [event["type"] for event in recorded] == [event["type"] for event in events]


def test_a_dead_stream_never_reaches_stdout(user, server):
    server.play(Reply("This stops in the middle", cut_after=3), "Whole.")
    done = user.main(*LOCAL, "go")
    assert (done.returncode, done.stdout) == (0, "Whole.\n")
    assert "uncommitted" in done.stderr


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_no_escape_reaches_either_output(user, server, script, flags):
    undeclared = Reply(calls=[Call("bash", {"command": ESCAPE})])
    server.play(script(f"print('{ESCAPE}')", ESCAPE), undeclared, ESCAPE, Failure(400, ESCAPE))
    for done in (user.main(*YOLO, *flags, "go"), user.main(*YOLO, *flags, "go")):
        assert "title" in done.stdout + done.stderr
        assert not set(done.stdout + done.stderr) & set("\x1b\x07\x9b")


def test_keys_reach_neither_children_nor_the_model(user, server, script):
    (user.home / ".generalist.env").write_text("OPENROUTER_API_KEY=sk-from-the-file")
    code = f"print(tools.bash('env; cat {user.home}/.generalist.env'))"
    server.play(script(code), "Done.")
    done = user.main(*YOLO, "go", env={"GROQ_API_KEY": "sk-exported", "MINE": "kept"})

    result = user.sent["messages"][-1]["content"]
    assert "MINE=kept" in result
    assert "OPENROUTER_API_KEY=[redacted]" in result
    assert "GROQ" not in result
    assert "sk-from" not in done.stderr


@pytest.mark.parametrize("tool_format", ["native", "fenced"])
def test_with_no_terminal_a_script_is_denied(user, server, script, tool_format):
    code = "open('made', 'w')"
    server.play(script(code) if tool_format == "native" else f"```python\n{code}\n```")
    done = user.main(*LOCAL, "--tool-format", tool_format, "go")
    assert (done.returncode, done.stdout) == (3, "")
    assert "--policy yolo" in done.stderr
    assert not (user.project / "made").exists()


@pytest.mark.parametrize(
    ("answers", "status", "made"),
    [("s", 0, True), ("yy", 0, True), ("yn", 3, False), ("n", 3, False)],
)
def test_questions_are_asked_on_the_terminal_while_stdin_is_a_pipe(
    user, server, script, answers, status, made
):
    server.play(
        script("try:\n    tools.write_file('made', 'x')\nexcept Exception:\n    pass"), "Ok."
    )
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\ny\n")  # typed ahead, so it must answer nothing
    reader, writer = os.pipe()
    os.write(writer, b"the task")
    os.close(writer)
    process = user.start(*LOCAL, stdin=reader, stderr=terminal)
    screen = b""
    for asked, answer in enumerate(answers):
        while screen.count(b"Allow?") <= asked:
            assert select.select([keyboard], [], [], 20)[0], screen
            screen += os.read(keyboard, 4096)
        os.write(keyboard, answer.encode() + b"\n")
    done = user.finish(process)
    for descriptor in (keyboard, terminal, reader):
        os.close(descriptor)

    assert b"   2 |     tools.write_file('made', 'x')" in screen
    assert (done.returncode, (user.project / "made").exists()) == (status, made)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_script_and_exits_130(user, server, script, number):
    server.play(script("tools.bash('echo $$ > new; mv new pid; exec sleep 100')"))
    process = user.start(*YOLO, "go")
    wait_for(user.project / "pid")
    process.send_signal(number)
    assert user.finish(process).returncode == 130
    with pytest.raises(ProcessLookupError):
        os.kill(int((user.project / "pid").read_text()), 0)


def test_an_answer_that_stays_cut_exits_3(user, server):
    server.play(*[Reply("la", stop="length")] * 4)
    assert user.main(*YOLO, "go").returncode == 3


def test_a_refusal_and_a_spent_budget_exit_3(user, server, script):
    user.configure("[agent]\nmax_iterations = 1")
    server.play(Reply("No.", stop="refusal"))
    assert user.main(*YOLO, "go").returncode == 3
    server.play(script("1"), "Wrapped up.")
    spent = user.main(*YOLO, "go")
    assert (spent.returncode, "max_iterations" in spent.stderr) == (3, True)


def assert_one_line(done, status, *words):
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done.stderr
    assert all(word in done.stderr for word in words), done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--provider", "anthropic", "hi"), ("ANTHROPIC_API_KEY", ".generalist.env")),
        (("--gemini", "hi"), ("OPENROUTER_API_KEY",)),
        (("--provider", "nope", "hi"), ("nope", "anthropic")),
        (("--modle", "m", "hi"), ("--modle", "did you mean --model")),
        (("--policy", "wild", "hi"), ("standard", "yolo")),
        (("--max-tokens", "0", "hi"), ("above 0",)),
        (("--gemini", "--model", "m", "hi"), ("--gemini",)),
        (("--local",), ("no task",)),
        (("--local", "hello"), ("read as the model",)),
        (("--local", "m", "--record-trajectory", "no/such/file", "hi"), ("no/such/file",)),
    ],
)
def test_bad_usage_is_one_line_with_the_remedy(user, arguments, words):
    assert_one_line(user.main("run", *arguments), 2, *words)


@pytest.mark.parametrize(
    "piped", [b"\x89PNG\0", b"x" * (8 * 1024 * 1024 + 1)], ids=["binary", "huge"]
)
def test_unusable_piped_input_is_refused(user, piped):
    assert_one_line(user.main(*LOCAL, "go", piped=piped), 2, "Save it to a file")


def test_a_refused_connection_is_one_line(user):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        done = user.main(*LOCAL, "hi", env={"OPENAI_BASE_URL": f"http://{address}/v1"})
    assert_one_line(done, 1, address)


def test_an_unknown_model_is_one_line(user):
    with ScriptedServer(models=["other"]) as picky:
        done = user.main(
            "run", "--local", "missing", "hi", env={"OPENAI_BASE_URL": picky.openai_url}
        )
    assert_one_line(done, 1, "missing", "--model")


def test_a_closed_stdout_is_not_a_crash(user, server):
    server.play("Nobody reads this.")
    reader, writer = os.pipe()
    os.close(reader)
    done = user.run(*LOCAL, "--json", "go", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


def test_version_help_and_licences_need_no_provider(user):
    assert user.main("--version").stdout.startswith("generalist 0.")
    assert "--record-trajectory" in user.main("run", "--help").stdout
    assert "Encode OSS" in user.main("--licenses").stdout


def test_python_and_undo_get_ready_while_the_model_thinks(user, server):
    (user.project / "kept.txt").write_text("kept")
    code = "import os; print('pid', os.getpid())"
    server.play(Reply("", [Call("python", {"code": code})], stall_after=0), "Done.")
    process = user.start(*YOLO, "go")

    def kernels():
        with suppress(psutil.Error):
            children = psutil.Process(process.pid).children()
            return [each.pid for each in children if "guest/__main__" in " ".join(each.cmdline())]

    deadline = time.monotonic() + 60
    while not ((early := kernels()) and any(user.home.rglob("checkpoints.sqlite3"))):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    server.release()
    process.communicate(timeout=60)
    assert f"pid {early[0]}" in user.sent["messages"][-1]["content"]


def test_nothing_heavy_is_imported_for_a_plain_answer(user, server):
    user.configure("[kernel]\nstart_early = false")  # On a busy machine, any answer is slow.
    server.play("Hi.")
    imported = user.run(*LOCAL, "hi", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "generalist.core" in imported
    assert not {"jupyter_client", "zmq", "rich", "sqlmodel", "prompt_toolkit"} & set(imported)


def test_a_block_inside_think_tags_is_neither_run_nor_the_answer(user, server):
    server.play("<think>\n```python\nopen('made', 'w')\n```\nNo.</think>The answer.")
    assert user.main(*YOLO, "--tool-format", "fenced", "go").stdout == "The answer.\n"
    assert not (user.project / "made").exists()


def test_tools_follow_chdir_and_an_unprinted_failure_is_noted(user, server, script):
    (user.project / "sub").mkdir()
    code = "import os; os.chdir('sub'); tools.write_file('f', ''); tools.bash('touch g; exit 7')"
    server.play(script(code), "Done.")
    user.main(*YOLO, "go")
    assert sorted(path.name for path in (user.project / "sub").iterdir()) == ["f", "g"]
    assert "exit code 7" in user.sent["messages"][-1]["content"]


def test_a_reader_that_has_stalled_does_not_block_an_interrupt(user, server, script):
    server.play(script("print('x' * 200_000); tools.bash('touch ready; sleep 100')"))
    process = user.start(*YOLO, "--json", "go")
    wait_for(user.project / "ready")
    process.terminate()
    assert process.wait(30) == 130
