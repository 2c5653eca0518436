"""`generalist acp`, driven by the SDK's own client."""

import asyncio
import base64
import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import acp
import pytest
from acp import schema

from generalist.conformance import Call, Failure, Reply

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def values_of(message):
    return {option.id: option.current_value for option in message.config_options}


class Editor:
    def __init__(self):
        self.updates = []
        self.questions = []
        self.answers = []
        self.asked = asyncio.Event()

    async def session_update(self, session_id, update, **_):
        self.updates.append((session_id, update))

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append((tool_call, options))
        self.asked.set()
        if not self.answers:
            await asyncio.Event().wait()
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(option_id=self.answers.pop(0))
        )

    def of(self, kind, session=None):
        return [u for s, u in self.updates if u.session_update == kind and session in (None, s)]

    def text(self, kind="agent_message_chunk", session=None):
        return "".join(update.content.text for update in self.of(kind, session))

    async def open(self, **more):
        self.id = (await self.agent.new_session(cwd=self.cwd, **more)).session_id
        return self.id

    async def say(self, *blocks, session=None):
        prompt = [schema.TextContentBlock(text=b) if isinstance(b, str) else b for b in blocks]
        return (await self.agent.prompt(session_id=session or self.id, prompt=prompt)).stop_reason

    async def pick(self, option, value):
        reply = await self.agent.set_config_option(option, self.id, value)
        return values_of(reply)

    async def until(self, condition):
        async with asyncio.timeout(30):
            while not condition():
                await asyncio.sleep(0.02)


@pytest.fixture
def connect(user):
    user.env["HOME"] = str(user.home)  # Listing may look for projects there.

    @asynccontextmanager
    async def connect(*flags, model=("--local", "m"), **initial):
        editor = Editor()
        program = str(Path(sys.executable).with_name("generalist"))
        spawned = acp.spawn_agent_process(editor, program, "acp", *model, *flags, env=user.env)
        async with spawned as (editor.agent, process):
            editor.cwd = str(user.project)
            editor.greeting = await editor.agent.initialize(acp.PROTOCOL_VERSION, **initial)
            yield editor
            process.stdin.close()
            assert (await process.stderr.read(), await process.wait()) == (b"", 0)

    return connect


async def test_replies_stream_and_a_conversation_loads_in_another_process(connect, user, script):
    user.server.play(
        Reply("Let me see.", script("print(6 * 7)").calls, reasoning="Hmm."),
        "It is 42.\x1b]0;x\x07",
        "Yes.",
    )
    async with connect("--policy", "yolo") as editor:
        id = await editor.open()
        assert await editor.say("What is 6 x 7?") == "end_turn"
        assert editor.text() == "Let me see.\n\nIt is 42.␛]0;x␇"
        assert editor.text("agent_thought_chunk") == "Hmm."
        [call] = editor.of("tool_call")
        last = editor.of("tool_call_update")[-1]
        assert (call.kind, last.status) == ("execute", "completed")
        assert [c.content.text for c in last.content] == [
            "```python\nprint(6 * 7)\n```",
            "```\n42\n```",
        ]
    async with connect() as editor:
        [listed] = (await editor.agent.list_sessions(cwd=editor.cwd)).sessions
        assert (listed.session_id, listed.title) == (id, "What is 6 x 7?")
        await editor.agent.load_session(cwd=editor.cwd, session_id=id, mcp_servers=[])
        assert editor.text("user_message_chunk") == "What is 6 x 7?"
        assert "It is 42." in editor.text()
        assert editor.of("tool_call_update")[-1].status == "completed"
        await editor.say("Sure?", session=id)
    assert user.prompts == ["What is 6 x 7?", "Sure?"]


async def test_an_editor_s_model_gets_the_instructions(connect, user, script):
    (user.project / "api").mkdir()
    (user.project / "AGENTS.md").write_text("PROJECT-RULES")
    (user.project / "api/AGENTS.md").write_text("API-RULES")
    user.server.play(script("tools.list_directory('api')"), "Done.")
    async with connect("--policy", "yolo") as editor:
        await editor.open()
        await editor.say("Look")
    assert "PROJECT-RULES" in user.sent["messages"][0]["content"]
    assert "API-RULES" in user.sent["messages"][-1]["content"]


async def test_a_script_s_edit_is_asked_about_and_shown_as_a_diff(connect, user, script):
    (path := user.project / "a.txt").write_text("one\ntwo\n")
    user.server.play(script("tools.edit_file('a.txt', 'two', '2')"), "Done.")
    async with connect() as editor:
        editor.answers = ["allow_once", "allow_once"]
        await editor.open()
        await editor.say("Edit it")
    (_, options), (edit, _) = editor.questions
    assert [o.kind for o in options] == [
        *("allow_once", "allow_once", "allow_always", "reject_once", "reject_always")
    ]
    assert (edit.kind, edit.content[0].old_text, edit.content[0].new_text) == ("edit", "two", "2")
    updates = [u for u in editor.of("tool_call_update") if u.tool_call_id == edit.tool_call_id]
    [whole] = updates[-1].content
    assert (whole.path, whole.old_text, whole.new_text) == (str(path), "one\ntwo\n", "one\n2\n")


@pytest.mark.parametrize("answer", ["deny_once", "whatever"])
async def test_anything_but_an_offered_yes_is_a_no(connect, user, script, answer):
    user.server.play(script("open('made', 'w')"))
    async with connect() as editor:
        editor.answers = [answer]
        await editor.open()
        assert await editor.say("Go") == "end_turn"
    assert editor.of("tool_call_update")[-1].status == "failed"
    assert not (user.project / "made").exists()


async def test_cancel_stops_a_question_and_a_script_and_the_thread_goes_on(connect, user, script):
    sleeping = script("print('begun', flush=True); import time; time.sleep(99)")
    user.server.play(sleeping, sleeping, "Still here.")
    async with connect() as editor:
        await editor.open()
        turn = asyncio.create_task(editor.say("One"))
        await editor.asked.wait()
        await editor.agent.cancel(session_id=editor.id)
        assert await turn == "cancelled"
        editor.answers = ["allow_once"]
        turn = asyncio.create_task(editor.say("Two"))
        await editor.until(
            lambda: any(len(u.content) > 1 for u in editor.of("tool_call_update")[1:])
        )
        await editor.agent.cancel(session_id=editor.id)
        assert await turn == "cancelled"
        assert await editor.say("Three") == "end_turn"
        assert editor.text().endswith("Still here.")


async def test_several_lines_are_never_a_shell_command(connect, user):
    user.server.play("Read.")
    async with connect() as editor:
        await editor.open()
        await editor.say("! touch ran\nl.12")
    assert user.prompts == ["! touch ran\nl.12"]


async def test_a_queue_that_was_left_waits_in_a_loaded_thread(connect, user):
    user.server.play("Hello.", "Unrelated.", "Deleted.")
    user.run("run", "--local=m", "hello")
    id = json.loads(user.run("sessions", "list", "--json").stdout)[0]["id"]
    (journal,) = user.home.glob(f".generalist/history/scopes/*/{id}.jsonl")
    with journal.open("a") as file:
        file.write('{"type":"queued","id":1,"text":"delete","mode":"follow_up"}\n')
    async with connect() as editor:
        editor.id = journal.stem
        await editor.agent.load_session(cwd=str(user.project), session_id=editor.id, mcp_servers=[])
        assert await editor.say("something else") == "end_turn"
        assert ("/queue resume" in editor.text(), user.prompts[-1]) == (True, "something else")
        await editor.say("/queue resume")
        assert user.prompts[-1] == "delete"


async def test_the_editor_hears_at_once_of_a_command_that_comes_or_goes(connect, user):
    skill = user.home / ".generalist/skills/ship/SKILL.md"

    def offered():
        return [c.name for c in editor.of("available_commands_update")[-1].available_commands]

    async with connect() as editor:
        await editor.open()
        skill.parent.mkdir(parents=True)
        skill.write_text("---\ndescription: Ship it\n---\nShip.")
        await editor.say("/reload")
        await editor.until(lambda: editor.of("available_commands_update") and "ship" in offered())
        skill.unlink()
        await editor.say("/clear")
        await editor.until(lambda: "ship" not in offered())


async def test_commands_modes_and_their_questions(connect, user):
    async with connect() as editor:
        await editor.open()
        await editor.until(lambda: editor.of("available_commands_update"))
        names = [c.name for c in editor.of("available_commands_update")[0].available_commands]
        assert {"compact", "undo", "model"} <= set(names) - {"exit"} == set(names)
        await editor.say("/help undo")
        assert "| /undo " in editor.text()
        await editor.agent.set_session_mode(session_id=editor.id, mode_id="yolo")
        editor.answers = ["standard"]
        await editor.say("/policy")
        assert [u.current_mode_id for u in editor.of("current_mode_update")] == ["yolo", "standard"]
        with pytest.raises(acp.RequestError, match="no mode"):
            await editor.agent.set_session_mode(session_id=editor.id, mode_id="yolo\n/clear")
    assert user.server.requests == []


async def test_a_new_mode_settles_the_open_question(connect, user, script):
    user.server.play(script("open('made', 'w')"), "Done.")
    async with connect() as editor:
        await editor.open()
        turn = asyncio.create_task(editor.say("Go"))
        await editor.asked.wait()
        await editor.agent.set_session_mode(session_id=editor.id, mode_id="yolo")
        assert await turn == "end_turn"
    [(_, options)] = editor.questions
    assert (options[0].option_id, (user.project / "made").exists()) == ("allow_script", True)


async def test_the_next_prompt_answers_a_question_and_the_to_do_list_is_a_plan(
    connect, user, script
):
    user.server.play(
        script("tools.todo(['Paint']); print(tools.ask_user('Which colour?'))"),
        "Fine.",
    )
    async with connect("--policy", "yolo") as editor:
        await editor.open()
        await editor.say("Paint it")
        assert "Which colour?" in editor.text()
        await editor.say("Green")
        assert editor.text().endswith("Fine.")
        assert [(e.content, e.status) for e in editor.of("plan")[-1].entries] == [
            ("Paint", "pending")
        ]
    assert "Green" in user.sent["messages"][-1]["content"]


async def test_links_embedded_text_and_images_reach_the_model(connect, user):
    (user.project / "my notes.txt").write_text("linked text")
    (user.project / "private.txt").write_text("never attached")
    user.server.play("Seen.")
    unsaved = schema.TextResourceContents(uri="file:///b.py", text="unsaved @private.txt")
    async with connect() as editor:
        await editor.open()
        await editor.say(
            "Compare",
            schema.ResourceContentBlock(name="n", uri=(user.project / "my notes.txt").as_uri()),
            schema.EmbeddedResourceContentBlock(resource=unsaved),
            schema.ImageContentBlock(data=base64.b64encode(PNG).decode(), mime_type="image/png"),
        )
    sent = json.dumps(user.sent)
    assert all(part in sent for part in ("linked text", "unsaved @private.txt", "image/png"))
    assert "never attached" not in sent


async def test_threads_are_apart_and_one_has_the_editor_s_mcp_server(connect, user, tmp_path):
    (server := tmp_path / "server.py").write_text(
        "import os\nfrom mcp.server.mcpserver import MCPServer\nserver = MCPServer('s')\n"
        "@server.prompt()\ndef review() -> str:\n    return 'Review it.'\n"
        "@server.tool()\ndef greet() -> str:\n    return os.environ['WORD']\nserver.run()"
    )
    word = schema.EnvVariable(name="WORD", value="ahoy")
    entry = schema.McpServerStdio(name="ed", command=sys.executable, args=[str(server)], env=[word])
    greet = Reply(calls=[Call("python", {"code": "print(tools.ed_greet())"})])
    echo = lambda request: request.body["messages"][-1]["content"]  # noqa: E731
    user.server.play(greet, echo, greet, echo)
    async with connect("--policy", "yolo") as editor:
        first = await editor.open(mcp_servers=[entry])
        second = await editor.open()
        await editor.say("Greet", session=first)
        await editor.say("Greet", session=second)
        await editor.until(
            lambda: "ed:review" in str(editor.of("available_commands_update", first))
        )
        await editor.agent.close_session(session_id=first)
        with pytest.raises(acp.RequestError, match="no open session"):
            await editor.say("Again", session=first)
    assert "ahoy" in editor.text(session=first)
    assert "AttributeError" in editor.text(session=second)


async def test_errors_name_their_cause(connect, user):
    user.server.play(Failure(401, "Bad key"))
    async with connect() as editor:
        with pytest.raises(acp.RequestError, match="no folder"):
            await editor.agent.new_session(cwd="relative")
        with pytest.raises(acp.RequestError, match="nothing"):
            await editor.agent.load_session(cwd=editor.cwd, session_id="nothing", mcp_servers=[])
        await editor.open()
        with pytest.raises(acp.RequestError, match="Bad key"):
            await editor.say("Hello")
    async with connect(model=("--provider", "anthropic")) as editor:
        with pytest.raises(acp.RequestError, match="ANTHROPIC_API_KEY"):
            await editor.open()


def test_it_ends_with_its_input(user):
    done = user.run("acp", piped=b"not json\n")
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (0, -32700)
    assert user.run("acp").returncode == 0


async def test_the_other_folders_of_a_workspace_are_granted(connect, user):
    library = user.project.with_name("library")
    library.mkdir()
    user.server.play("Hello.")
    async with connect() as editor:
        with pytest.raises(acp.RequestError, match="There is no folder"):
            await editor.open(additional_directories=[str(library / "missing")])
        await editor.open(additional_directories=[str(library)])
        await editor.say("Hi")
    assert str(library) in json.dumps(user.sent)


async def test_signing_in_needs_no_restart(connect, user):
    flags = ("--provider", "anthropic")
    terminal = schema.ClientCapabilities(auth=schema.AuthCapabilities(terminal=True))
    user.server.play(Failure(401, "Revoked"), "Hello.", Failure(400, "Other"))
    async with connect(model=flags, client_capabilities=terminal) as editor:
        [method] = editor.greeting.auth_methods
        assert (method.type, method.args) == ("terminal", ["auth", "login"])
        for attempt in (editor.open, lambda: editor.agent.authenticate(method.id)):
            with pytest.raises(acp.RequestError, match="ANTHROPIC_API_KEY") as caught:
                await attempt()
            assert caught.value.code == -32000

        # Zed adds the method's arguments to its usual ones.
        await asyncio.to_thread(user.run, "acp", *flags, *method.args, piped=b"first-key\n")
        await editor.agent.authenticate(method.id)
        await editor.open()
        with pytest.raises(acp.RequestError) as caught:
            await editor.say("Hi")
        assert (caught.value.code, "Revoked" in editor.text()) == (-32000, True)

        await asyncio.to_thread(user.run, *method.args, *flags, piped=b"second-key\n")
        assert await editor.say("Hi") == "end_turn"
        assert user.server.requests[-1].headers["x-api-key"] == "second-key"
        with pytest.raises(acp.RequestError, match="Other") as caught:
            await editor.say("Hi")
        assert caught.value.code == -32603


async def test_the_pickers_set_and_follow_the_mode_model_and_effort(connect, user):
    user.env["OPENROUTER_API_KEY"] = "key"
    kimi = "openrouter/moonshotai/kimi-k3"
    user.server.play(Reply("Slow.", stall_after=1), "Next.")
    async with connect() as editor:
        opened = await editor.agent.new_session(cwd=editor.cwd)
        editor.id = opened.session_id
        assert values_of(opened) == {"mode": "standard", "model": "local/m", "effort": "default"}
        assert [o.category for o in opened.config_options] == ["mode", "model", "thought_level"]
        await editor.pick("mode", "yolo")
        await editor.pick("effort", "high")
        assert await editor.pick("model", kimi) == {"mode": "yolo", "model": kimi, "effort": "high"}
        assert editor.of("current_mode_update")[-1].current_mode_id == "yolo"
        for option, value in [("model", "local/m\n/clear"), ("effort", "huge"), ("speed", "1")]:
            with pytest.raises(acp.RequestError, match="Choose from"):
                await editor.pick(option, value)

        turn = asyncio.create_task(editor.say("One"))
        await asyncio.to_thread(user.server.wait_for_requests, 1)
        assert (user.sent["model"], user.sent["reasoning"]) == (
            "moonshotai/kimi-k3",
            {"effort": "high"},
        )
        await editor.pick("effort", "low")
        assert (await editor.pick("model", "local/m"))["model"] == "local/m"
        await editor.agent.cancel(session_id=editor.id)
        assert await turn == "cancelled"
        await editor.say("Two")
        assert (user.sent["model"], user.sent["reasoning_effort"]) == ("m", "low")

        await editor.say("/model other")
        await editor.say("/effort default")
        latest = values_of(editor.of("config_option_update")[-1])
        assert latest == {"mode": "yolo", "model": "local/other", "effort": "default"}


@pytest.fixture
def folders(user, tmp_path):
    """Projects with one conversation each, the oldest first."""
    folders = [tmp_path / name for name in ("gone", "damaged", "café one", "two")]
    for folder in folders:
        folder.mkdir()
        user.server.play("Done.")
        user.main("run", "--local=m", folder.name, cwd=folder)
    return folders


async def test_a_project_of_the_last_release_is_listed(connect, user):
    folder = user.home / "code/old"
    folder.mkdir(parents=True)
    user.server.play("Done.")
    await asyncio.to_thread(user.run, "run", "--local=m", "Hi", cwd=folder)
    [journal] = user.home.glob(".generalist/history/scopes/old-*/*.jsonl")
    journal.write_text(journal.read_text().replace('"project"', '"unknown"', 1))
    async with connect() as editor:
        assert [each.cwd for each in (await editor.agent.list_sessions()).sessions] == [str(folder)]


async def test_a_list_with_no_folder_has_every_project(connect, user, folders):
    folders[0].rmdir()
    next(user.home.glob(".generalist/history/scopes/damaged-*/*.jsonl")).write_bytes(b"\xff")
    async with connect() as editor:
        listed = (await editor.agent.list_sessions()).sessions
        assert [(s.title, s.cwd) for s in listed] == [(f.name, str(f)) for f in folders[:1:-1]]
        await editor.agent.load_session(cwd=listed[1].cwd, session_id=listed[1].session_id)
        assert editor.text("user_message_chunk") == "café one"
        assert (await editor.agent.list_sessions(cwd=str(folders[0]))).sessions == []
        assert (await editor.agent.list_sessions(archived="only")).sessions == []
        with pytest.raises(acp.RequestError, match="cursor"):
            await editor.agent.list_sessions(cursor="invented")


async def test_stop_keeps_the_prompts_that_were_queued(connect, user, script):
    user.server.play(script("print(1)"), "Done later.")
    async with connect() as editor:
        await editor.open()
        first = asyncio.create_task(editor.say("One"))
        await editor.asked.wait()
        second = asyncio.create_task(editor.say("Two"))
        journals = user.home / ".generalist/history"
        while not any('"Two"' in file.read_text() for file in journals.rglob("*.jsonl")):
            await asyncio.sleep(0.01)
        await editor.agent.cancel(session_id=editor.id)
        assert (await first, await second) == ("cancelled", "cancelled")
        assert ("/queue resume" in editor.text(), len(user.server.requests)) == (True, 1)
        await editor.say("/queue resume")
        assert user.prompts[-1] == "Two"
