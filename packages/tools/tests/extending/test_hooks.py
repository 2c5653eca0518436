import asyncio
import json
import sys
import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from generalist.conformance import Call, Reply
from generalist.core import ConfigError, ToolCall, ToolContext, tool
from generalist.tools import Hooks, Subagents

EVENTS = ["agent_start", "turn_start", "before_tool", "after_tool", "turn_end", "agent_end"]
CLEAN = '# mine\nformat = 1\n\n[[hooks]]\nevent = "before_tool"\ntool = "gr*"\ncommand = "exit 1"\n'


@tool
def greet(name: str) -> str:
    """Greet."""
    return f"Hello, {name}"


@tool
async def relay(context: ToolContext) -> object:
    """Greet by way of the bridge."""
    return await context.call(greet, {"name": "Zoë"})


@pytest.fixture
def hooks(place):
    return Hooks(place)


@pytest.fixture
def turn(talk, hooks):
    def turn(name="greet", arguments=(("name", "Zoë"),)):
        replies = [Reply("", [Call(name, dict(arguments))]), Reply("Done.")]
        return talk([hooks], replies, [greet, relay]).once()

    return turn


async def test_commands_get_each_event_as_json_and_no_keys(place, talk, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-hooks")
    hooks = Hooks(place)
    for event in EVENTS:
        hooks.add({"event": event, "command": "cat >> log; env > env"})
    replies = [Reply("", [Call("greet", {"name": "Zoë"})]), Reply("Done.")]
    done = await talk([hooks], replies, [greet]).once()
    seen = [json.loads(line) for line in (place.cwd / "log").read_text().splitlines()]
    assert [(each["version"], each["event"]) for each in seen] == [(1, e) for e in EVENTS]
    assert seen[1]["prompt"] == "go"
    assert seen[2]["arguments"] == {"name": "Zoë"}
    assert (seen[3]["result"], seen[4]["answer"]) == ("Hello, Zoë", "Done.")
    assert "sk-not-for-hooks" not in (place.cwd / "env").read_text()
    assert done.notices == []


async def test_functions_may_be_sync_or_async_and_cannot_change_the_call(hooks, turn):
    seen = []

    async def note(event):
        seen.append(event["event"])

    for event in EVENTS:
        hooks.on(event, note)
    hooks.on("before_tool", lambda event: event["arguments"].clear())
    assert (await turn()).results[0].text == "Hello, Zoë"
    assert seen == EVENTS


async def test_listing_the_tools_is_no_session(hooks):
    seen = []
    hooks.on("agent_start", seen.append)
    hooks.on("agent_end", seen.append)
    assert hooks.startup() is None
    await hooks.aclose()
    assert seen == []


async def test_a_function_in_the_profile_vetoes_a_bridged_call(place, hooks, turn):
    (place.profile / "hooks").mkdir()
    (place.profile / "hooks/guard.py").write_text("def check(e): return 'No ' + e['tool']")
    hooks.add({"event": "before_tool", "tool": "GR*", "python": "guard:check"})
    done = await turn("relay", ())
    assert done.end.outcome == "denied"
    assert "A hook vetoed greet: No greet" in done.results[-1].text


async def test_a_subagents_call_can_be_vetoed(hooks, talk):
    hooks.on("before_tool", lambda _: "Not today.", tool="greet")
    subagents = Subagents(lambda: chat.agent, lambda: [greet])
    name = subagents.tools()[0].spec.name
    first = subagents.tools()[0].spec.parameters["required"][0]
    replies = [Reply("", [Call(name, {first: "hi"})]), Reply("", [Call("greet", {"name": "x"})])]
    chat = talk([hooks, subagents], replies)
    assert "Not today." in (await chat.once()).results[-1].text


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ({"command": "echo Not on Fridays >&2; exit 2"}, "Not on Fridays"),
        ({"command": "exit 1"}, "exited with status 1"),
        ({"command": "yes | head -c 3000000; exit 1"}, "y y y"),
        ({"command": ["no-such-program-here"]}, "not on the PATH"),
        ({"command": ["./gone"]}, "could not start"),
        ({"python": "no_such_module:check"}, "ModuleNotFoundError"),
        ({"python": "sys:exit"}, "SystemExit"),
        ({"python": "builtins:bool"}, "returned a bool"),
    ],
)
async def test_a_before_tool_hook_that_does_not_succeed_denies(hooks, turn, action, reason):
    hooks.add({"event": "before_tool", **action})
    [result] = (await turn()).results
    assert result.outcome == "denied"
    assert reason in result.text
    assert len(result.text) < 2_000


async def test_a_timeout_denies_and_ends_all_that_the_hook_started(place, hooks, turn, is_gone):
    hooks.add({"event": "before_tool", "command": "sleep 60 & echo $! >pid; wait", "timeout": 0.5})
    assert "timeout of 0.5 s" in await hooks.before_tool(ToolCall("1", "bash", {"x": "y" * 10**6}))
    assert is_gone(int((place.cwd / "pid").read_text()))
    await hooks.aclose()


async def test_other_hooks_that_break_are_reported_and_the_turn_goes_on(hooks, turn):
    release = threading.Event()

    async def leave(_):
        sys.exit(4)

    async def cancel(_):
        raise asyncio.CancelledError

    hooks.on("agent_start", sys.exit)
    hooks.on("turn_start", leave)
    hooks.on("after_tool", lambda _: release.wait(), timeout=0.05)
    hooks.on("turn_end", cancel)
    hooks.add({"event": "agent_end", "command": "echo oops; exit 3"})
    done = await turn()
    release.set()
    assert done.end.answer == "Done."
    causes = ["SystemExit", "SystemExit: 4", "timeout", "CancelledError", "status 3 (oops)"]
    assert all(cause in notice for cause, notice in zip(causes, done.notices, strict=True))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[hooks]", "not valid TOML"),
        (CLEAN.replace("before_tool", "befor_tool"), "did you mean before_tool?"),
        (CLEAN.replace("hooks", "hook"), "did you mean hooks?"),
        (CLEAN.replace("[[hooks]]", "[hooks]"), "double brackets"),
        (CLEAN.replace("gr*", "bash,greet"), "one name or glob"),
        (CLEAN.replace("format = 1", "format = 2"), "format 2"),
        (None, "cannot be read"),
    ],
)
async def test_a_file_that_cannot_be_read_denies_every_call(place, hooks, turn, text, cause):
    path = place.profile / "hooks.toml"
    path.write_text(text) if text else path.symlink_to("gone")
    done = await turn()
    assert done.end.outcome == "denied"
    assert cause in done.results[-1].text
    assert len(done.notices) == 1
    with pytest.raises(ConfigError, match=r"hooks\.toml"):
        hooks.add({"event": "turn_end", "command": "true"})
    path.unlink()
    assert await hooks.before_tool(ToolCall("1", "greet", {})) is None


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("hooks", "Hooks").replace('event = "before_t', 'EVENT = "Before-T').encode(),
    ],
)
def test_the_file_reads_however_it_was_saved_and_keeps_its_comments(place, hooks, data):
    path = place.profile / "hooks.toml"
    path.write_bytes(data)
    assert hooks.add({"event": "turn_end", "command": ["say", "it is done"]}) == 2
    assert [(h["event"], h["tool"], h["runs"]) for h in hooks.saved()] == [
        ("before_tool", "gr*", "exit 1"),
        ("turn_end", "*", "say 'it is done'"),
    ]
    assert path.read_text().startswith("# mine")


@settings(
    max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")).filter(str.strip))
def test_any_command_is_saved_exactly_and_once(hooks, line):
    for _ in range(2):
        assert hooks.add({"event": "turn_end", "command": line}) == 1
    assert [hook["runs"] for hook in hooks.saved()] == [line]
    hooks.remove(1)
    assert hooks.saved() == []


def test_removing_a_hook_keeps_the_comment_of_the_next(place, hooks):
    second = '# Keep a log.\n[[hooks]]\nevent = "turn_end"\ncommand = "cat >> log"\n'
    (place.profile / "hooks.toml").write_text(f"{CLEAN}\n{second}")
    hooks.remove(1)
    assert (place.profile / "hooks.toml").read_text() == f"# mine\nformat = 1\n\n{second}"
