"""A session on a real archive. A crash is a copy of the disk, taken as each event is shown."""

import asyncio
import shutil

import pytest

from generalist.archive import FileArchive, Scope
from generalist.conformance import Call, Reply, ScriptedServer
from generalist.core import (
    Agent,
    Conversation,
    Decision,
    PermissionAsked,
    PromptCommitted,
    QueueChanged,
    Session,
    UserMessage,
)
from generalist.providers import ChatCompletions


def note() -> str:
    return "noted"


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server
    assert server.rejections == []


async def open_session(server, folder):
    archive = FileArchive(folder, Scope.shared())
    agent = Agent(ChatCompletions("m", base_url=server.openai_url), [note])
    return agent, Session(agent, archive=archive, resumed=await archive.recover())


def prompts(conversation):
    return [
        m.text for m in conversation.messages if isinstance(m, UserMessage) and m.author == "user"
    ]


async def test_each_acknowledged_prompt_is_delivered_once_after_a_crash(server, tmp_path):
    server.play(Reply(calls=[Call("note", {})]), *["Ok."] * 500)
    _, session = await open_session(server, tmp_path / "live")
    told, crashes = set(), []

    def watch(event):
        if isinstance(event, PermissionAsked):
            for line in ("steer", "first", "second"):
                session.submit(line, follow_up=line != "steer")
            session.answer(event.id, Decision.ALLOW_ALWAYS)
        elif isinstance(event, QueueChanged | PromptCommitted):
            items = event.items if isinstance(event, QueueChanged) else [event.message]
            told.update(item.text for item in items)
            if told:
                copy = shutil.copytree(tmp_path / "live", tmp_path / f"crash{len(crashes)}")
                crashes.append((copy, set(told)))

    async with session:
        session.subscribe(watch)
        session.start()
        session.submit("go")
        await session.settled()

    assert len(crashes) >= 8
    for folder, expected in crashes:
        _, restarted = await open_session(server, folder)
        async with restarted:
            restarted.start()
            restarted.queue.resume()
            await restarted.settled()
        archive = FileArchive(folder, Scope.shared())
        delivered = prompts(Conversation(await archive.read("autosave")))
        await archive.aclose()
        assert expected <= set(delivered)
        assert delivered == ["go", "steer", "first", "second"][: len(delivered)]


async def test_leaving_keeps_the_queue_and_decisions_and_clear_takes_them_along(server, tmp_path):
    server.play(Reply(calls=[Call("note", {})]), Reply("Stalled", stall_after=1))
    _, session = await open_session(server, tmp_path)
    session.subscribe(
        lambda e: isinstance(e, PermissionAsked) and session.answer(e.id, Decision.ALLOW_ALWAYS)
    )
    async with session:
        session.start()
        session.submit("go")
        await asyncio.to_thread(server.wait_for_requests, 2)
        session.submit("/clear")
        session.submit("later", follow_up=True)

    server.play(Reply(calls=[Call("note", {})]), "Ok.")
    agent, session = await open_session(server, tmp_path)
    async with session:
        session.start(attended=False)
        session.queue.resume()
        await session.settled()
    assert prompts(agent.conversation) == ["later"]
    assert agent.conversation.messages[-2].text == "noted"

    agent, session = await open_session(server, tmp_path)
    await session.aclose()
    assert list(agent.conversation.messages) == []
