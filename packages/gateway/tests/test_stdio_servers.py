"""`serve_acp` and `serve_mcp` in this process, with a client that writes their JSON-RPC by hand."""

import asyncio
import itertools
import json
import os
from contextlib import asynccontextmanager

import pytest

from generalist.conformance import Call, Failure, Reply
from generalist.core import ConfigError, Extension, SlashCommand
from generalist.gateway import serve_acp, serve_mcp

STALLED = Reply("…", stall_after=1)
WRITE = Reply(calls=[Call("write_file", {"path": "a.txt", "content": "new"})])


class Client:
    """`answers` holds its replies to the server's requests, and `heard` all else that it got."""

    def __init__(self, reader, descriptor):
        self.heard = []
        self.answers = []
        self._reader = reader
        self._descriptor = descriptor
        self._ids = itertools.count(1)
        self._replies = {}

    def send(self, **message):
        os.write(self._descriptor, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def request(self, method, **params):
        """A future of the result, or else of the error."""
        id = next(self._ids)
        self._replies[id] = asyncio.get_running_loop().create_future()
        self.send(id=id, method=method, params=params)
        return self._replies[id]

    async def listen(self):
        async for line in self._reader:
            message = json.loads(line)
            if "method" not in message:
                self._replies[message["id"]].set_result(message.get("error", message.get("result")))
                continue
            self.heard.append(message["params"])
            if "id" in message:
                self.send(id=message["id"], **self.answers.pop(0))


@asynccontextmanager
async def on_stdio(serving):
    """Run a server with pipes for this process's stdin and stdout, and end it by closing one."""
    saved = [os.dup(0), os.dup(1)]
    server_reads, client_writes = os.pipe()
    client_reads, server_writes = os.pipe()
    os.dup2(server_reads, 0)
    os.dup2(server_writes, 1)
    reader = asyncio.StreamReader(limit=1 << 20)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(client_reads, "rb")
    )
    client = Client(reader, client_writes)
    server = asyncio.create_task(serving)
    listening = asyncio.create_task(client.listen())
    try:
        yield client
    finally:
        os.close(client_writes)
        await asyncio.wait([server])
        listening.cancel()
        transport.close()
        os.dup2(saved[0], 0)
        os.dup2(saved[1], 1)
        for descriptor in (*saved, server_reads, server_writes):
            os.close(descriptor)
    server.result()


class Editor:
    def __init__(self, client, id):
        self.client = client
        self.id = id

    def prompt(self, *blocks):
        prompt = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
        return self.client.request("session/prompt", sessionId=self.id, prompt=prompt)

    def updates(self, kind):
        updates = [each["update"] for each in self.client.heard if "update" in each]
        return [update for update in updates if update["sessionUpdate"] == kind]

    @property
    def text(self):
        return "".join(each["content"]["text"] for each in self.updates("agent_message_chunk"))


@pytest.fixture
def editing(sessions, project):
    @asynccontextmanager
    async def editing():
        async with on_stdio(serve_acp(sessions)) as client:
            await client.request("initialize", protocolVersion=1)
            thread = await client.request("session/new", cwd=str(project), mcpServers=[])
            yield Editor(client, thread["sessionId"])

    return editing


def selected(option):
    return {"result": {"outcome": {"outcome": "selected", "optionId": option}}}


async def test_a_file_that_is_overwritten_is_shown_before_and_after_with_no_secret(
    editing, sessions, server, project
):
    (project / "a.txt").write_bytes(f"café {sessions.secret}\r\n".encode("utf-16"))
    server.play(Reply(calls=[Call("read_file", {"path": "a.txt"})]), WRITE, "Done.")
    async with editing() as editor:
        editor.client.answers = [selected("allow_once")]
        assert await editor.prompt("Write") == {"stopReason": "end_turn"}
    [diff] = editor.updates("tool_call")[-1]["content"]
    assert (diff["oldText"].rstrip("␍\r\n"), diff["newText"]) == ("café [redacted]", "new")
    assert sessions.secret not in json.dumps(editor.client.heard)
    assert editor.updates("usage_update")[-1]["used"] > 0


async def test_an_editor_that_fails_to_ask_has_said_no(editing, server, project):
    server.play(WRITE)
    async with editing() as editor:
        editor.client.answers = [{"error": {"code": -32603, "message": "No dialog"}}]
        assert await editor.prompt("Write") == {"stopReason": "end_turn"}
    assert editor.updates("tool_call_update")[-1]["status"] == "failed"
    assert not (project / "a.txt").exists()


async def test_a_mode_that_is_set_during_a_turn_outlasts_a_stop_and_a_prompt_waits(
    editing, server, until
):
    server.play(STALLED)
    async with editing() as editor:
        first = editor.prompt("Work")
        await until(lambda: server.requests)
        second = editor.prompt("And this")
        await editor.client.request("session/set_mode", sessionId=editor.id, modeId="yolo")
        editor.client.send(method="session/cancel", params={"sessionId": editor.id})

        assert await first == await second == {"stopReason": "cancelled"}

        assert [each["currentModeId"] for each in editor.updates("current_mode_update")] == ["yolo"]
        assert "yolo from the next call" in editor.text
        await editor.prompt("/queue")
    assert "And this" in editor.text
    assert len(server.requests) == 1


async def test_a_secret_is_never_asked_for_and_a_command_is_no_answer(editing, sessions):
    class Asking(Extension):
        def commands(self):
            return [SlashCommand("/key", "Ask", self.key), SlashCommand("/who", "Ask", self.who)]

        async def key(self, _):
            return f"Key: {await self.host.ask_secret('What key?')}"

        async def who(self, _):
            return f"Name: {await self.host.ask('What name?')}"

    sessions.extensions.append(Asking())
    async with editing() as editor:
        await editor.prompt("/key")
        assert "cannot hide what is typed" in editor.text
        assert "Key: None" in editor.text
        await editor.prompt("/who")
        await editor.prompt("/clear")
        assert "Name: None" in editor.text


async def test_a_thread_says_when_it_moves_to_another_conversation(editing, server):
    server.play("Hello.")
    async with editing() as editor:
        await editor.prompt("Hi")
        await editor.prompt("/clear")
    assert "This thread has moved to conversation" in editor.text


async def test_what_a_command_shows_is_markdown(editing, server):
    server.play("Use `*`.")
    async with editing() as editor:
        await editor.prompt("Hi")
        await editor.prompt("/copy")
        assert "```\nUse `*`.\n```" in editor.text
        await editor.prompt("/exit")
        assert editor.text.endswith("That command is for the terminal's own screen.")


async def test_what_cannot_be_attached_is_named(editing, server):
    image = {"type": "image", "data": "bm90IGFuIGltYWdl", "mimeType": "image/png"}
    sound = {"type": "audio", "data": "", "mimeType": "audio/wav"}
    async with editing() as editor:
        assert "Cannot attach image" in (await editor.prompt("See", image))["message"]
        assert "not sound" in (await editor.prompt("Hear", sound))["message"]
    assert server.requests == []


@pytest.fixture
def calling(sessions, project):
    @asynccontextmanager
    async def calling():
        async with on_stdio(serve_mcp(sessions, project, warn=print)) as client:
            await client.request(
                "initialize",
                protocolVersion="2025-06-18",
                capabilities={"elicitation": {}},
                clientInfo={"name": "test", "version": "1"},
            )
            client.send(method="notifications/initialized")
            client.call = lambda name, **arguments: client.request(
                "tools/call", name=name, arguments=arguments
            )
            yield client

    return calling


def text_of(result):
    return "\n".join(part["text"] for part in result["content"])


async def test_a_client_that_fails_to_ask_is_told_how_to_allow_the_call(calling, project):
    async with calling() as client:
        client.answers = [{"error": {"code": -32603, "message": "No dialog"}}]
        result = await client.call("write_file", path="a.txt", content="new")
    assert result["isError"]
    assert "failed to ask for it (No dialog). The user can allow it" in text_of(result)
    assert not (project / "a.txt").exists()


async def test_a_task_that_does_not_finish_is_an_error_with_its_outcome(calling, sessions, server):
    server.play(WRITE, Failure(401, "Bad key"))
    async with calling() as client:
        client.answers = [{"result": {"action": "decline"}}]
        denied = await client.call("run_task", prompt="Write")
        failed = await client.call("run_task", prompt="Again")
        empty = await client.call("run_task", prompt=" ")
        unknown = await client.call("run_task", prompt="Go on", conversation_id="nothing")
        sessions.error = ConfigError("There is no model.")
        unopened = await client.call("run_task", prompt="Go")

    assert all(result["isError"] for result in (denied, failed, empty, unknown, unopened))
    assert denied["structuredContent"]["reason"] == "A call to write_file was denied."
    assert failed["structuredContent"]["outcome"] == "failed"
    assert "The prompt is empty" in text_of(empty)
    assert "There is no model." in text_of(unopened)
