"""What a run costs, and what keeps that low, through the real command."""

import json

import pytest

from generalist.conformance import Call, Reply, ScriptedServer

KEYS = {"ANTHROPIC_API_KEY": "sk-ant-0123456789", "OPENROUTER_API_KEY": "sk-or-0123456789"}
CALL = [Call("python", {"code": "1"})]
LIMITED = ("run", "--policy=yolo", "--max-cost=1")


def test_max_cost_holds_on_the_default_claude(user, server):
    server.play(Reply(calls=CALL, output_tokens=60_000), "Never asked.")
    done = user.main(*LIMITED, "--provider=anthropic", "Go", env=KEYS)
    assert (done.returncode, len(server.requests)) == (3, 1)


def test_max_cost_goes_by_what_openrouter_reports_for_any_model(user, server):
    server.play(*[Reply(calls=CALL, extra_usage={"cost": 0.6})] * 2, "Never asked.")
    done = user.main(
        *LIMITED, "--provider=openrouter", "--model=new/model", "--json", "Go", env=KEYS
    )
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert [event["usage"]["dollars"] for event in events if "usage" in event] == [0.6, 0.6]
    assert (done.returncode, "$1.2000" in done.stdout) == (3, True)


@pytest.mark.parametrize("provider", ["work", "openai"])
def test_max_cost_goes_by_what_a_gateway_reports(user, server, provider):
    user.configure(f'[providers.work]\nbase_url = "{server.openai_url}"')
    server.play(*[Reply(calls=CALL, extra_usage={"cost": 0.6})] * 2, "Never asked.")
    done = user.main(*LIMITED, f"--provider={provider}", "--model=House-1.5", "Go")
    assert (done.returncode, "$1.2000" in done.stderr) == (3, True)


def test_the_remedy_for_an_unknown_price_works(user, server):
    work = f'[providers.work]\nbase_url = "{server.openai_url}"\nmodel = "House-1.5"\n'
    user.configure(work)
    server.play(Reply(calls=CALL))
    stopped = user.main(*LIMITED, "--provider=work", "Go")
    table = "[providers.work.prices]"
    line = '"House-1.5" = { input = 3, output = 15 }'
    assert (stopped.returncode, len(server.requests)) == (3, 1)
    assert f'"House-1.5" in {table}' in stopped.stderr

    user.configure(f"{work}{table}\n{line}")
    server.play(Reply(calls=CALL, input_tokens=1000, output_tokens=100_000), "Never asked.")
    done = user.main(*LIMITED, "--provider=work", "Go")
    assert (done.returncode, "$1.5030" in done.stderr) == (3, True)
    assert "House-1.5" in user.main("config", "show").stdout
    assert '"output": 15' in user.main("config", "show", "--json").stdout


@pytest.mark.parametrize(
    ("price", "hint"),
    [
        ("3", '"MODEL" = { input = 3, output = 15 }'),
        ("{ input = 3 }", "required (output)"),
        ("{ input = -1, output = 1 }", "(input)"),
        ("{ input = 1, output = nan }", "(output)"),
    ],
)
def test_a_bad_price_is_refused(user, price, hint):
    user.configure(f"[providers.local.prices]\nm = {price}")
    done = user.main("run", "--local", "m", "Go")
    assert (done.returncode, "[providers.local] prices" in done.stderr) == (2, True)
    assert hint in done.stderr


def test_a_resumed_conversation_keeps_its_cache_key_and_a_new_one_has_another(user, server):
    server.play(Reply("1", extra_usage={"cost": 0.1}), "2", "3")
    for flags in [(), ("--continue",), ()]:
        assert user.main("run", "--provider=openrouter", *flags, "Hi", env=KEYS).returncode == 0
    first, resumed, new = (request.headers["x-session-id"] for request in server.requests)
    assert first == resumed != new


@pytest.mark.parametrize(
    ("vendor", "model"), [("ollama", "m"), ("mistral", "mistral-medium-latest")]
)
def test_reasoning_goes_back_and_the_effort_is_fitted(user, vendor, model):
    with ScriptedServer(Reply("", CALL, "My plan."), "Done.", vendor=vendor) as server:
        env = {f"{vendor.upper()}_BASE_URL": server.openai_url, "MISTRAL_API_KEY": "0123456789"}
        flags = (f"--provider={vendor}", f"--model={model}", "--effort=xhigh", "--policy=yolo")
        done = user.main("run", *flags, "Go", env=env)
    assert (done.stdout, done.stderr.count("cannot take effort xhigh")) == ("Done.\n", 1)
    assert b"My plan." in server.requests[-1].raw


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("[agent]\nmax_goal_turns = 2", "taken 2 turns"),
        ("[providers.local.prices]\nm = { input = 0, output = 15 }", "cost an estimated $30.00"),
    ],
)
def test_a_goal_pauses_at_its_limit_and_a_restart_does_not_lift_that(user, server, settings, said):
    def type_in(line, *flags):
        done = user.main("--local=m", *flags, program="generalist-repl", piped=line)
        return done.stdout + done.stderr

    user.configure(settings)
    server.play(*(Reply(f"Step {number}.", output_tokens=1_000_000) for number in range(9)))
    assert said in type_in(b"/goal never finish\n")
    assert len(server.requests) == 2
    assert "paused" in type_in(b"/goal show\n", "--continue")
    assert len(server.requests) == 2
    type_in(b"Go on\n", "--continue")
    assert len(server.requests) > 3
