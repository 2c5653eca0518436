"""The whole tool set, and subagents, through the real command."""

import json
import threading

import pytest

from generalist.conformance import Call, Reply

YOLO = ("run", "--local", "m", "--policy", "yolo")


def is_child(request):
    return "Another agent" in request.body["messages"][0]["content"]


def test_tools_list_says_what_runs_and_what_the_rest_lack_with_no_provider(user):
    user.configure('[tools]\ndisabled = ["Git", "web_s*"]')
    rows = user.main("tools", "list", env={"OPENAI_BASE_URL": ""}).stdout.splitlines()
    state = {row.split()[0]: row.split(maxsplit=1)[1] for row in rows}
    assert all(state[name].startswith("ready") for name in ("bash", "subagent", "http_fetch"))
    assert all("[tools] disabled" in state[name] for name in ("git_log", "web_search"))
    assert any("FIRECRAWL_API_KEY" in text for text in state.values())


def test_a_disabled_tool_is_gone_from_scripts_and_the_prompt_stays_small(user, server, script):
    user.configure('[tools]\ndisabled = "bash"')
    server.play(script("print('bash' in dir(tools), 'weather' in dir(tools))"), "Done.")
    user.main(*YOLO, "Go")
    assert server.requests[1].printed.strip() == "False True"
    assert len(user.sent["messages"][0]["content"]) + len(json.dumps(user.sent["tools"])) < 6_000


def test_subagents_fan_out_with_fresh_contexts_up_to_the_cap(user, server, script):
    user.configure("[tools.subagent]\nmax_concurrent = 2")
    fan_out = (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "print(list(ThreadPoolExecutor(4).map(tools.subagent, 'abcd')))"
    )
    pair, running, most = threading.Barrier(2, timeout=20), set(), []

    def child(request):
        running.add(task := request.prompts[-1])
        most.append(len(running))
        pair.wait()
        running.discard(task)
        return task.upper()

    server.play(script(fan_out), *[child] * 4, "Done.")
    done = user.main(*YOLO, "--json", "A secret of the parent")

    assert (server.requests[-1].printed.strip(), max(most)) == ("['A', 'B', 'C', 'D']", 2)
    assert not any(b"A secret" in request.raw for request in server.requests[1:5])
    assert done.stdout.count('"usage_reported"') == 6


def test_a_child_has_its_own_python_model_and_tools_and_its_calls_are_nested(user, server, script):
    server.play(
        script("x = 1; print(tools.subagent('Look', model='small', tools=['bash']), x)"),
        script("print('x' in globals(), dir(tools), tools.bash('echo hi'))"),
        lambda request: request.printed,
        "Done.",
    )
    events = map(json.loads, user.main(*YOLO, "--json", "Go").stdout.splitlines())

    assert [request.body["model"] for request in server.requests] == ["m", "small", "small", "m"]
    assert server.requests[-1].printed.startswith("False [")
    assert ("'bash'" in server.requests[-1].printed, "grep" in server.requests[-1].printed) == (
        1,
        0,
    )
    started = [event for event in events if event["type"] == "tool_started"]
    assert [event["call"]["name"] for event in started] == ["python", "subagent", "python", "bash"]
    assert [e["parent_id"] for e in started] == [None, *(e["call"]["id"] for e in started[:-1])]


def test_an_answer_that_misses_its_schema_is_asked_for_again(user, server, script):
    schema = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}
    code = f"print(tools.subagent('Count', schema={schema})['n'] + 1)"
    server.play(script(code), "Seven.", '{"n": "7"}', 'Here:\n```json\n{"n": 7}\n```', "Done.")
    user.main(*YOLO, "Go")
    assert "$.n" in server.requests[3].printed
    assert server.requests[-1].printed.strip() == "8"


def test_a_scripts_clock_stops_while_its_subagent_works(user, server, script):
    user.configure("[kernel]\ntimeout = 2")
    work = script("tools.bash('sleep 2.1')")
    server.play(script("print(tools.subagent('Build'))"), work, "Built.", "Done.")
    user.main(*YOLO, "Go")
    assert server.requests[-1].printed.startswith("Built.")


def test_depth_is_capped(user, server, script):
    user.configure("[tools.subagent]\nmax_depth = 1")
    server.play(script("tools.subagent('Go')"), script("print('subagent' in dir(tools))"), "A", "B")
    user.main(*YOLO, "Go")
    assert server.requests[2].printed.strip() == "False"


def test_children_spend_their_parents_budget(user, server, script):
    server.play(script("tools.subagent('Loop')"), *[script("1")] * 9)
    done = user.main(*YOLO, "--json", "--max-turns", 3, "Go")
    assert (done.returncode, [is_child(request) for request in server.requests]) == (3, [0, 1, 1])


def test_an_interrupt_stops_the_children(user, server, script):
    server.play(script("tools.subagent('Wait')"), Reply("Never ends.", stall_after=1))
    assert user.main(*YOLO, "--timeout", 6, "Go").returncode == 3
    assert is_child(server.requests[-1])


@pytest.mark.parametrize(
    "wrong", ["tools=['nope']", "schema={'type': 7}", "model='a b c'", "model='anthropic x'"]
)
def test_a_wrong_argument_is_an_error_for_the_script(user, server, wrong):
    server.play(Reply(calls=[Call("python", {"code": f"tools.subagent('Go', {wrong})"})]), "Done.")
    user.main(*YOLO, "--json", "Go")
    assert "ToolError" in server.requests[1].printed


@pytest.mark.parametrize(("disabled", "starts"), [("S", False), ("mcp", False), ("subagnt", True)])
def test_a_disabled_server_never_starts_and_none_inherits_credentials(
    user, server, disabled, starts
):
    user.configure(f'[tools]\ndisabled = ["{disabled}"]')
    entry = {"command": "sh", "args": ["-c", "env > seen"], "env": {"OWN_TOKEN": "given"}}
    (user.home / ".generalist" / "mcp.json").write_text(json.dumps({"servers": {"s": entry}}))
    server.play("Done.")
    done = user.main(*YOLO, "Go", env={"GITHUB_TOKEN": "private"})

    seen = user.project / "seen"
    assert seen.exists() == starts
    if starts:
        assert ("OWN_TOKEN" in seen.read_text(), "GITHUB_TOKEN" in seen.read_text()) == (
            True,
            False,
        )
        assert "Did you mean subagent?" in done.stderr
