"""A gateway in this process, on the webhook channel: questions, failures and restarts."""

import asyncio
import re
import socket
import sqlite3
import tomllib
from contextlib import aclosing, asynccontextmanager, closing

import pytest

from chat_platforms import Webhook
from generalist.conformance import Call, Reply
from generalist.core import ConfigError, Extension, StorageError, tool
from generalist.gateway import (
    CHANNELS,
    Gateway,
    GatewaySettings,
    JobRequest,
    Jobs,
    SessionSettings,
)

STALLED = Reply("…", stall_after=1)


class Chat:
    """The webhook's stand-in, whose blocking methods go on a thread to leave the gateway free."""

    def __init__(self, hook):
        self.hook = hook
        self.log = []

    async def say(self, text, **more):
        return await asyncio.to_thread(self.hook.say, text, **more)

    async def ask(self, text, **more):
        return await asyncio.to_thread(self.hook.ask, text, **more)

    async def wait(self, count):
        return await asyncio.to_thread(self.hook.wait, count)


class Questions(Extension):
    """Tools that each put one kind of question to the user, and return the answer."""

    def tools(self):
        return [
            tool(each, harmless=True) for each in (self.name_it, self.pick, self.sure, self.key)
        ]

    async def name_it(self) -> str:
        """Ask for text."""
        return repr(await self.host.ask("What name?"))

    async def pick(self) -> str:
        """Ask for a choice."""
        return repr(await self.host.choose("Which colour?", ["Red", "Green"]))

    async def sure(self) -> str:
        """Ask for a confirmation."""
        return repr(await self.host.confirm("Delete it?", "Delete"))

    async def key(self) -> str:
        """Ask for a secret."""
        return repr(await self.host.ask_secret("What key?"))


def echo(request):
    return f"Got {request.body['messages'][-1]['content']}"


@pytest.fixture
def chat():
    with Webhook() as hook:
        yield Chat(hook)


@pytest.fixture
def serving(chat, sessions, project, tmp_path, until):
    @asynccontextmanager
    async def serving(policy="yolo", **options):
        channels = {"webhook": CHANNELS["webhook"].settings(**tomllib.loads(chat.hook.config))}
        settings = {"webhook": SessionSettings(policy=policy)}
        chat.log.clear()
        async with aclosing(Gateway(tmp_path / "gateway", channels, {})) as gateway:
            task = asyncio.create_task(
                gateway.serve(sessions, project, settings, log=chat.log.append, **options)
            )
            try:
                await until(lambda: any("Listening" in line for line in chat.log) or task.done())
                if task.done():
                    task.result()
                yield gateway
            finally:
                task.cancel()
                await asyncio.wait([task])

    return serving


async def test_each_kind_of_question_is_put_to_the_chat(chat, sessions, server, serving):
    sessions.extensions.append(Questions())
    for name in ("name_it", "pick", "pick", "sure", "sure", "key"):
        server.play(Reply(calls=[Call(name, {})]), echo)
    async with serving():
        assert "Your next message is the answer" in await chat.ask("one")
        assert (await chat.ask("/status")).startswith("Working")
        assert await chat.ask("no, Bob") == "Got 'no, Bob'"

        await chat.ask("two")
        assert await chat.ask("green") == "Got 'Green'"
        question = await chat.ask("three")
        assert await chat.ask(re.search(r"(yes \d+): Red", question)[1]) == "Got 'Red'"

        [yes] = re.findall(r"yes \d+", await chat.ask("four"))
        assert await chat.ask(yes) == "Got True"
        await chat.ask("five")
        assert await chat.ask("No") == "Got False"

        assert await chat.ask("six") == "Got None"


async def test_a_job_from_a_chat_that_asks_gets_the_sandbox_only_if_the_sender_agrees(
    chat, server, serving, jobs
):
    add = Reply(calls=[Call("kanban_add", {"text": "a card"})])
    server.play(add, Reply(calls=[Call("kanban_run", {"id": 1})]), "Handed over.")
    async with serving("standard"):
        text = await chat.ask("plan", sender="ann")
        while "May this job run code" not in text:
            text = await chat.ask(re.search(r"yes \d+", text)[0], sender="ann")
        assert await chat.ask("Yes, inside the sandbox", sender="ann") == "Handed over."
    [job] = jobs.list()
    assert job.request.settings.policy == "scoped"
    assert (job.request.deliver, job.request.sender) == ("webhook:c", "ann")


async def test_secrets_are_masked_and_tables_are_plain_text(chat, sessions, server, serving):
    server.play(f"It is {sessions.secret}.\x1b[2J")
    async with serving():
        assert await chat.ask("what is it?") == "It is [redacted].␛[2J"
        assert "/stop · Stop the running turn" in await chat.ask("/help")
        assert await chat.ask("/stop") == "Nothing is running."


async def test_a_message_is_dropped_with_the_reason_if_no_session_can_open(
    chat, sessions, server, serving
):
    sessions.error = ConfigError("There is no key.")
    server.play("Hello.")
    async with serving():
        assert await chat.ask("first") == "That was not read. There is no key."
        sessions.error = None
        assert await chat.ask("second") == "Hello."
    assert server.requests[-1].prompts == ["second"]


async def test_a_room_that_fails_is_tried_again_and_loses_no_message(
    chat, sessions, server, serving, until
):
    sessions.error = OSError("Too many open files")
    server.play("Hello.")
    async with serving():
        await chat.say("first")
        await until(lambda: any("Too many open files. Trying again" in line for line in chat.log))
        sessions.error = None
        assert await chat.wait(1) == "Hello."


async def test_a_conversation_that_cannot_be_read_gives_way_to_a_new_one(
    chat, sessions, server, serving
):
    server.play("One.", "Two.")
    async with serving():
        await chat.ask("first")
    [journal] = [path for path in sessions.profile.rglob("*.jsonl") if "first" in path.read_text()]
    journal.write_text(re.sub(r'"version": ?\d+', '"version":999', journal.read_text(), count=1))
    async with serving():
        assert "cannot be read, so this is new" in await chat.ask("second")
        assert await chat.wait(3) == "Two."
    assert server.requests[-1].prompts == ["second"]


async def test_a_turn_that_is_cut_short_again_and_again_is_given_up(chat, server, serving, until):
    server.play(*[STALLED] * 4, "At last.")
    async with serving():
        await chat.say("work")
        await until(lambda: server.requests)
    for restart in (1, 2, 3):
        async with serving():
            await until(lambda restart=restart: len(server.requests) > restart)
    async with serving():
        await until(lambda: any("several times" in sent.text for sent in chat.hook.sent))
        assert len(server.requests) == 4
        assert await chat.ask("/retry") == "At last."


async def test_a_crash_between_the_journal_and_the_store_loses_and_repeats_nothing(
    chat, server, serving, tmp_path
):
    server.play("One.", "Two.")
    async with serving():
        await chat.ask("first")
        await chat.ask("/status")
    # The journal has the message and its reply. The store is put back to before it knew of either.
    with closing(sqlite3.connect(tmp_path / "gateway/gateway.sqlite")) as database, database:
        database.executescript("""
            DELETE FROM inbox;
            DELETE FROM outbox;
            UPDATE chats SET busy = 1, replies = 0;
            INSERT INTO inbox
                SELECT 1, channel, chat, 'c', 'first', conversation || ' 1' FROM chats;
            INSERT INTO inbox
                SELECT 2, channel, chat, 'c', 'next', conversation || ' 99' FROM chats;
        """)
    async with serving():
        assert [await chat.wait(3), await chat.wait(4)] == ["One.", "Two."]
    assert server.requests[-1].prompts == ["first", "next"]


async def test_a_reply_that_is_refused_for_good_is_given_up(chat, serving, until):
    chat.hook.url += "/nowhere"
    async with serving():
        await chat.say("/status")
        await until(lambda: any("is given up. HTTP 404" in line for line in chat.log))


async def test_a_port_that_is_taken_is_named_and_tried_again(chat, serving, until):
    async def free_it_once_that_is_said():
        await until(lambda: any("Cannot listen on 127.0.0.1" in line for line in chat.log))
        taken.close()

    with socket.create_server(("127.0.0.1", chat.hook.port)) as taken:
        freeing = asyncio.create_task(free_it_once_that_is_said())
        async with serving():
            await freeing
            assert (await chat.ask("/status")).startswith("Idle")


async def test_an_idle_room_closes_and_its_conversation_goes_on(chat, server, serving):
    server.play("One.", "Two.")
    async with serving(limits=GatewaySettings(idle_seconds=0)):
        await chat.ask("first")
        await asyncio.sleep(0.2)
        assert await chat.ask("second") == "Two."
    assert (server.requests[-1].prompts, len(chat.hook.sent)) == (["first", "second"], 2)


async def test_a_result_goes_once_to_the_chat_that_its_job_names(chat, project, serving, jobs):
    def cancelled(prompt, deliver):
        request = JobRequest(prompt, project, SessionSettings(), deliver=deliver)
        return jobs.cancel(jobs.submit(request).id)

    cancelled("for nobody", "")
    cancelled("for another channel", "sms:1")
    first = cancelled("first", "webhook:a")
    async with serving(open_jobs=lambda: Jobs(jobs.folder)):
        assert await chat.wait(1) == f"Job {first.id} (first): cancelled."
        await chat.ask("/status", chat="a")  # By now the result has left the outbox.
    cancelled("second", "webhook:b")
    async with serving(open_jobs=lambda: Jobs(jobs.folder)):
        await chat.wait(3)
    assert [sent.chat for sent in chat.hook.sent if "Job" in sent.text] == ["a", "b"]


async def test_a_body_that_is_not_utf_8_json_is_refused(chat, serving):
    async with serving():
        body = '{"chat": "c", "text": "hi"}'
        for encoding in ("utf-16-le", "utf-8-sig"):
            assert await asyncio.to_thread(chat.hook.push, body.encode(encoding)) == 400


async def test_a_profile_has_one_serving_gateway_and_others_can_still_pair(serving, tmp_path):
    async with serving():
        with pytest.raises(ConfigError, match="already running"):
            async with serving():
                pass
        async with aclosing(Gateway(tmp_path / "gateway", {}, {})) as other:
            assert await other.pairing("telegram").new_code()


async def test_a_store_that_is_newer_or_damaged_is_named(tmp_path):
    async def pair():
        async with aclosing(Gateway(tmp_path, {}, {})) as gateway:
            await gateway.pairing("telegram").new_code()

    with closing(sqlite3.connect(tmp_path / "gateway.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(StorageError, match="A newer generalist"):
        await pair()
    (tmp_path / "gateway.sqlite").write_text("not a database" * 100)
    with pytest.raises(StorageError, match="move it away"):
        await pair()


async def test_a_code_cannot_be_found_by_guessing(chat, server, project, serving):
    server.play(Reply(calls=[Call("write_file", {"path": "x", "content": ""})]))
    async with serving("standard"):
        code = re.search(r"yes (\d+)", await chat.ask("Write it"))[1]
        assert "still waits" in await chat.ask("yes 0001")
        assert "still waits" in await chat.ask("yes 0002")
        await chat.say("yes 0003")
        await chat.say(f"yes {code}")
        await chat.wait(6)
    assert any("Too many codes were wrong" in sent.text for sent in chat.hook.sent)
    assert not (project / "x").exists()
