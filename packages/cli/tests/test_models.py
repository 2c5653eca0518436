"""Choosing models, the limits of a run, costs and replays, through the real command."""

import json

import pytest

from generalist.conformance import Failure, Reply, ScriptedServer

SONNET = ("--provider", "anthropic", "--model", "claude-sonnet-4-5")
KEY = {"ANTHROPIC_API_KEY": "sk-ant-0123456789"}


def typed(user, lines, *arguments, **options):
    return user.main(*arguments, piped=lines.encode(), program="generalist-repl", **options)


def test_a_provider_of_ones_own_gets_its_key_and_headers_and_scripts_do_not(user, server, script):
    user.configure(
        f'[Providers.Work]\nbase-url = "{server.openai_url}"\napi_key_env = "WORK_PASS"\n'
        'model = "house"\nheaders = { X-Team = "blue" }\nformat = "Chat"\ncontext_windw = 1'
    )
    code = "import os; print(os.environ.get('WORK_PASS'), 'open-' + 'sesame-42')"
    server.play(script(code), "Done.")
    done = user.main(
        "run", "--provider=work", "--policy=yolo", "Go", env={"WORK_PASS": "open-sesame-42"}
    )

    headers = server.requests[0].headers
    assert (headers["authorization"], headers["x-team"]) == ("Bearer open-sesame-42", "blue")
    assert (user.sent["model"], server.requests[-1].printed.splitlines()[0]) == (
        "house",
        "None [redacted]",
    )
    assert "Did you mean [providers.work] context_window?" in done.stderr


def test_model_set_keeps_comments_and_get_and_run_follow_it(user, server):
    user.configure('# mine\n[agent]\nProvider = "anthropic"  # old\n')
    assert user.main("model", "set", "local", "smol").stdout == "local smol\n"
    assert user.main("model", "set", "bigger").stdout == "local bigger\n"
    assert user.main("model", "get").stdout == "local bigger\n"
    assert "# mine" in (user.home / ".generalist" / "config.toml").read_text()
    assert user.main("model", "set", "no", "such", "thing").returncode == 2
    assert server.requests == []


def test_the_models_that_a_server_reports_are_listed(user):
    assert user.main("model", "list", "local").stdout == "scripted\n"
    assert "scripted" in typed(user, "/model list\n", "--local", "other").stdout


@pytest.mark.parametrize("words", ["model this data", "replay the last game"])
def test_a_prompt_that_starts_like_a_command_is_still_a_prompt(user, server, words):
    server.play("Fine.")
    user.main("--provider", "local", *words.split())
    assert user.prompts == [words]


def test_effort_is_sent_only_while_it_is_chosen(user, server):
    server.play("1", "2", "3")
    typed(user, "a\n/effort LOW\nb\n/effort default\nc\n", "--local", "m", "--effort", "high")
    sent = [request.body.get("reasoning_effort") for request in server.requests]
    assert sent == ["high", "low", None]


def test_a_fallback_on_another_provider_answers_and_is_announced(user, server):
    user.configure('[agent]\nfallback_models = ["anthropic claude-sonnet-4-5"]')
    server.play(Failure(401, "Bad key"), "From Claude.")
    done = user.main("run", "--local", "m", "Go", env=KEY)
    assert (done.returncode, done.stdout) == (0, "From Claude.\n")
    assert "Falling back to claude-sonnet-4-5 on anthropic" in done.stderr


def test_a_small_window_is_discovered_before_the_first_request_and_warned_of(user):
    with ScriptedServer("Hello.", vendor="ollama", context_window=4096) as ollama:
        done = user.main(
            "run", "--local", "scripted", "Hi", env={"OPENAI_BASE_URL": ollama.openai_url}
        )
    assert "only 4,096 tokens" in done.stderr
    assert "OLLAMA_CONTEXT_LENGTH" in done.stderr
    assert "How to work" not in ollama.requests[0].body["messages"][0]["content"]


def test_max_turns_is_strict(user, server, script):
    server.play(script("1"), script("2"), "Never asked.")
    done = user.main("run", "--local", "m", "--policy=yolo", "--max-turns", 2, "Go")
    assert (done.returncode, len(server.requests)) == (3, 2)


def test_max_cost_stops_and_is_refused_where_no_price_is_known(user, server, script):
    server.play(script("1"), "Never asked.")
    done = user.main("run", *SONNET, "--policy=yolo", "--max-cost", "0.0001", "Go", env=KEY)
    assert (done.returncode, "an estimated $0.00" in done.stderr) == (3, True)
    done = user.main("run", "--provider=anthropic", "--model=new", "--max-cost=1", "Go", env=KEY)
    assert (done.returncode, len(server.requests)) == (2, 1)


def test_timeout_ends_a_stalled_reply(user, server):
    server.play(Reply("Never finished.", stall_after=1))
    done = user.main("run", "--local", "m", "--timeout", "1", "--json", "Go")
    last = json.loads(done.stdout.splitlines()[-1])
    assert (done.returncode, last["outcome"]) == (3, "out_of_budget")


def test_cost_is_a_labelled_estimate_and_unknown_is_no_guess(user, server):
    server.play("1", "2")
    shown = typed(user, "a\n/model new\nb\n/cost\n", *SONNET, env=KEY).stdout
    rows = {
        line.split()[1]: line for line in shown.splitlines() if line.strip().startswith("anthropic")
    }
    assert "$0.00" in rows["claude-sonnet-4-5"]
    assert "unknown" in rows["new"]
    assert "estimate" in shown


def test_a_replay_shows_the_run_and_calls_nothing(user, server, script):
    code = "open('made', 'w'); print(tools.bash('echo ' + 'in' + 'side'))"
    server.play(script(code, "Let me \x1b]0;x\x07look."), "It is **done**.")
    user.main("run", "--local", "m", "--policy=yolo", "--record-trajectory", "t.jsonl", "Go on")
    (user.project / "made").unlink()
    path = user.project / "t.jsonl"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") + b'{"type": "to')

    done = user.main("replay", "t.jsonl", env={"OPENAI_BASE_URL": ""})

    places = [done.stdout.index(part) for part in ("Go on", "look.", "inside", "It is done.")]
    assert (done.returncode, places) == (0, sorted(places))
    assert ("\x1b" in done.stdout, "is damaged" in done.stderr) == (False, True)
    assert (len(server.requests), (user.project / "made").exists()) == (2, False)


@pytest.mark.parametrize("content", ["", "hello", '{"type": "trajectory", "version": 2}', None])
def test_what_is_no_trajectory_of_ours_is_refused(user, content):
    if content is not None:
        (user.project / "t").write_text(content)
    assert user.main("replay", "t").returncode == 2


def test_a_long_conversation_waits_for_the_real_window_before_it_is_compacted(user, server):
    server.play("Noted.", "Noted again.", "Still whole.")
    for more in ((), ("-c",), ("-c",)):
        done = user.main("run", *SONNET, *more, "Go", piped=b"word " * 37_000, env=KEY)
    assert (done.stdout, len(server.requests)) == ("Still whole.\n", 3)
