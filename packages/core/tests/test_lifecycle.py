"""What extensions learn of turns and calls, and what they can add or refuse."""

import asyncio

import pytest

from generalist.core import (
    Agent,
    Extension,
    Gate,
    Grant,
    Notice,
    PermissionDenied,
    Session,
    SlashCommand,
    ToolCall,
    ToolContext,
    Toolset,
    UserMessage,
    tool,
)

PING = ToolCall("a", "ping", {})


def ping() -> str:
    """Answer."""
    return "pong"


def session_with(provider, *extensions, tools=(ping,), secrets=()):
    agent = Agent(provider, gate=Gate(policy="yolo", secrets=secrets), system="Base.")
    return Session(agent, toolset=Toolset(map(tool, tools), extensions))


class Witness(Extension):
    def __init__(self):
        self.seen = []

    def instructions(self, window):
        return "Be brief, sk-very-secret-key." if self.seen else ""

    async def turn_started(self, prompt):
        self.seen.append(prompt.text)
        return UserMessage("A note.", label="Noted")

    async def before_tool(self, call):
        self.seen.append(call.name)

    async def after_tool(self, call, result):
        self.seen.append(result.text)

    async def turn_ended(self, end, messages):
        self.seen += [end.outcome, len(messages)]


async def test_an_extension_follows_a_turn_and_adds_to_it(model):
    provider, witness = model(PING, "Done."), Witness()
    async with session_with(provider, witness, secrets=["sk-very-secret-key"]) as session:
        await session.run("Go.")
    assert witness.seen == ["Go.", "ping", "pong", "done", 5]
    request = provider.requests[0]
    assert request.system.startswith("Base.\n\nBe brief")
    assert "sk-very" not in request.system
    assert request.messages[-2:] == (
        UserMessage("Go."),
        UserMessage("A note.", "host", label="Noted"),
    )


async def test_an_interrupt_during_a_slow_start_keeps_the_prompt(model):
    class Slow(Witness):
        async def turn_started(self, prompt):
            session.interrupt()
            await asyncio.Event().wait()

    slow = Slow()
    async with session_with(model(), slow) as session:
        session.start()
        session.submit("Go.")
        await session.settled()
    assert slow.seen == ["interrupted", 1]
    assert session.failed_prompt == "Go."


@pytest.mark.parametrize("step", ["instructions", "turn_started", "after_tool", "turn_ended"])
async def test_a_broken_step_is_reported_and_the_turn_goes_on(model, events, step):
    broken, witness = Extension(), Witness()
    setattr(broken, step, lambda *_: 1 / 0)
    async with session_with(model(PING, "Done."), broken, witness) as session:
        session.subscribe(events)
        assert (await session.run("Go.")).answer == "Done."
    assert step in events.of(Notice)[0].text
    assert witness.seen[-2] == "done"


async def refuse(call):
    return "Not today."


@pytest.mark.parametrize(("hook", "reason"), [(refuse, "Not today."), (lambda _: 1 / 0, "Zero")])
async def test_a_veto_or_a_broken_veto_denies_even_under_yolo(model, hook, reason):
    guard, witness, provider = Extension(), Witness(), model(PING, "Later.")
    guard.before_tool = hook
    async with session_with(provider, guard, witness) as session:
        assert (await session.run("Go.")).outcome == "denied"
        await session.run("Why?")
    assert "pong" not in witness.seen
    assert any(reason in message.text for message in provider.requests[1].messages)


async def test_a_command_can_start_a_turn(model):
    class Starter(Extension):
        def commands(self):
            async def go(task):
                return UserMessage(f"Do {task}.")

            return [SlashCommand("/go TASK", "Go", go)]

    provider = model("Done.")
    async with session_with(provider, Starter()) as session:
        session.start()
        session.submit("/go this")
        await session.settled()
    assert provider.requests[0].messages[-1].text == "Do this."


@pytest.mark.parametrize(
    ("uses", "outcome"),
    [
        ([("peek", {"at": "a"})], "done"),
        ([("peek", {"at": "b"})], "denied"),
        ([("poke", {"at": "a"})], "denied"),
        ([("peek", {"at": "a"})] * 2, "denied"),
        ([], "done"),
    ],
)
async def test_a_grant_covers_one_use_of_the_allowed_input_while_it_runs(model, uses, outcome):
    grants = []

    async def peek(context: ToolContext, at: str) -> str:
        """Look."""
        grants.append(Grant(context))
        for use in uses:
            grants[0].redeem(*use)
        return "seen"

    provider = model(ToolCall("a", "peek", {"at": "a"}), "Done.")
    agent = Agent(provider, [tool(peek, sensitive=True)], gate=Gate(policy="yolo"))
    assert (await agent.run("Go.")).outcome == outcome
    for grant in (grants[0], Grant(object())):
        with pytest.raises(PermissionDenied):
            grant.redeem("peek", {"at": "a"})
