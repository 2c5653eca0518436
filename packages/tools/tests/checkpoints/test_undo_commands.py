import asyncio
import errno
import os

import pytest

from generalist.core import (
    Agent,
    AssistantMessage,
    CallBegun,
    ChoiceAsked,
    Conversation,
    ConversationOpened,
    DraftRestored,
    Gate,
    Notice,
    Session,
    Text,
    TextShown,
    ToolCall,
    ToolResult,
)
from generalist.tools import GitCheckpoints

pytestmark = pytest.mark.integration


class Writer:
    """A model that takes the prompt `NAME TEXT` as an order to write that file."""

    name = model = "writer"

    def __init__(self):
        self.seen, self.may_finish = "", None

    async def stream(self, request):
        self.seen, last = " ".join(m.text for m in request.messages), request.messages[-1]
        if isinstance(last, ToolResult) or " " not in last.text:
            yield AssistantMessage((Text("Done."),))
            return
        yield CallBegun("put")
        await asyncio.sleep(0)
        while self.may_finish and not self.may_finish():
            await asyncio.sleep(0.01)
        name, text = last.text.split()
        yield AssistantMessage((ToolCall("", "put", {"name": name, "text": text}),))

    async def aclose(self):
        pass


class Desk:
    def __init__(self, base, entries=(), attended=True):
        self.root, self.model, self.events, self.answers = base / "project", Writer(), [], []
        self.root.mkdir(exist_ok=True)
        self.meanwhile = lambda: None
        self.store = GitCheckpoints(self.root, base / "profile/checkpoints/scope")
        self.log = Conversation(entries)
        agent = Agent(self.model, [self.put], gate=Gate(policy="yolo"), conversation=self.log)
        self.session = Session(agent, cwd=self.root, checkpoints=self.store)
        self.session.subscribe(self._on_event)
        self.session.start(attended=attended)

    async def put(self, name: str, text: str) -> str:
        """Write a file."""
        (self.root / name).write_text(text)
        self.meanwhile()
        if text == "stalls":
            self.session.interrupt()
            await asyncio.Event().wait()
        return "written"

    def _on_event(self, event):
        self.events.append(event)
        if isinstance(event, ChoiceAsked):
            self.session.answer(event.id, self.answers.pop(0))

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    async def send(self, *lines):
        for line in lines:
            self.session.submit(line)
            await self.session.settled()
        return "".join(event.text for event in self.of(Notice | TextShown)[-1:])

    @property
    def state(self):
        prompts = [m.text for m in self.log.messages if getattr(m, "author", "") == "user"]
        return {path.name: path.read_text() for path in self.root.iterdir()}, prompts


@pytest.fixture
async def open_desk(tmp_path):
    desks = []

    def open_desk(*arguments, **options):
        desks.append(Desk(tmp_path, *arguments, **options))
        return desks[-1]

    yield open_desk
    for desk in desks:
        await desk.session.aclose()


@pytest.fixture
async def desk(open_desk):
    return open_desk()


async def test_undo_and_redo_walk_through_the_turns(desk):
    assert "nothing to undo" in await desk.send("/undo")
    assert "Restored: a." in await desk.send("a 1", "hello", "a 2", "/undo")
    assert desk.state == ({"a": "1"}, ["a 1", "hello"])
    assert desk.of(DraftRestored) == [DraftRestored("a 2")]
    assert desk.of(ConversationOpened)[-1].messages == tuple(desk.log.messages)
    await desk.send("/undo", "/undo")
    assert desk.state == ({}, [])
    await desk.send("/redo", "/redo", "/redo")
    assert desk.state == ({"a": "2"}, ["a 1", "hello", "a 2"])
    assert "nothing to redo" in await desk.send("/undo", "hi", "/redo")
    assert "stale" in desk.model.seen
    assert "a 2" not in desk.model.seen


async def test_the_store_is_filled_during_the_reply_and_a_chat_needs_none(desk):
    await desk.send("hello")
    assert not desk.store.size()
    desk.model.may_finish = desk.store.folder.exists
    await asyncio.wait_for(desk.send("a 1"), 60)
    assert len(desk.store.listing()) == 1


async def test_diff_shows_the_last_change_or_all(desk):
    assert "No change by the agent" in await desk.send("/diff")
    last = await desk.send("a one", "b two", "b two", "hello", "/diff")
    assert ("+one" in last, "+two" in last) == (False, True)
    assert "+one" in await desk.send("/diff all")


async def test_rewinding_files_alone_is_told_to_the_model(desk):
    desk.answers = ["2", "files"]
    await desk.send("a 1", "b 2", "a 3", "/rewind")
    assert desk.state == ({"a": "1"}, ["a 1", "b 2", "a 3"])
    await desk.send("hello", "/undo", "hi")
    assert "put the files back" in desk.model.seen


async def test_rewinding_the_conversation_alone_leaves_files_to_an_earlier_turn(desk):
    assert "from 1 to 2" in await desk.send("a 1", "b 2", "/rewind 3")
    await desk.send("/rewind 2 conversation", "c 3", "/undo")
    assert desk.state == ({"a": "1", "b": "2"}, ["a 1"])
    assert "files keep the changes" in desk.model.seen
    await desk.send("/undo")
    assert desk.state == ({}, [])


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        ("leave", ({"a": "mine"}, [])),
        ("all", ({}, [])),
        ("cancel", ({"a": "mine", "b": "1"}, ["a 1"])),
        (None, ({"a": "mine", "b": "1"}, ["a 1"])),
    ],
)
async def test_a_file_that_changed_since_is_shown_and_asked_about(desk, answer, state):
    desk.meanwhile = lambda: (desk.root / "b").write_text("1")
    await desk.send("a 1")
    (desk.root / "a").write_text("mine")
    desk.answers = [answer]
    await desk.send("/undo")
    assert "Changed again since: a." in desk.of(Notice)[0].text
    assert desk.state == state
    await desk.send("/redo")
    assert desk.state == ({"a": "mine", "b": "1"}, ["a 1"])


async def test_with_nobody_to_ask_files_in_doubt_stay(open_desk):
    desk = open_desk(attended=False)
    desk.meanwhile = lambda: (desk.root / "b").write_text("1")
    await desk.send("a 1")
    (desk.root / "a").write_text("mine")
    assert "Left as they are, being in doubt: a." in await desk.send("/undo")
    assert desk.state == ({"a": "mine"}, [])


async def test_what_the_user_saves_while_the_model_replies_is_theirs(desk):
    desk.model.may_finish = lambda: desk.store.folder.exists() and (desk.root / "b").write_text("2")
    assert "Deleted: a." in await desk.send("a 1", "/undo")
    assert desk.state == ({"b": "2"}, [])


async def test_an_undo_that_meets_a_full_disk_can_be_tried_again(desk, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    await desk.send("a 1", "a 2")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fchmod", full)
        assert "(No space left on device): a." in await desk.send("/undo")
    assert desk.state == ({"a": "2"}, ["a 1", "a 2"])
    await desk.send("/undo")
    assert desk.state == ({"a": "1"}, ["a 1"])


async def test_an_interrupted_turn_has_an_end(desk):
    await desk.send("a stalls")
    (desk.root / "b").write_text("mine")
    await desk.send("/undo")
    assert desk.state == ({"b": "mine"}, [])


@pytest.fixture
async def crashed_entries(desk):
    """The log of a session that died in the middle of its second turn's call."""
    await desk.send("a 1")
    entries = []

    async def never_ends(*arguments, **options):
        entries[:] = entries or desk.log.snapshot()
        await desk.store.aclose()

    desk.store.end = never_ends
    await desk.send("a 2")
    (desk.root / "notes").write_text("mine")
    return entries


@pytest.mark.parametrize("since", [(), ("b 3", "/undo")])
@pytest.mark.parametrize("command", ["/undo", "/rewind 2 both"])
async def test_after_a_crash_it_asks_first(crashed_entries, open_desk, since, command):
    crashed = open_desk(crashed_entries)
    await crashed.send(*since)
    crashed.answers = ["cancel", "all"]
    assert "Nothing went back" in await crashed.send(command)
    assert "a, notes" in crashed.of(ChoiceAsked)[0].title
    assert crashed.state == ({"a": "2", "notes": "mine"}, ["a 1", "a 2"])
    assert "Deleted: notes" in await crashed.send(command)
    assert crashed.state == ({"a": "1"}, ["a 1"])


async def test_after_a_crash_with_nobody_to_ask_nothing_goes_back(crashed_entries, open_desk):
    alone = open_desk(crashed_entries, attended=False)
    assert "nobody to ask" in await alone.send("/undo")
    assert alone.state == ({"a": "2", "notes": "mine"}, ["a 1", "a 2"])


async def test_while_the_store_fails_files_stay_and_nothing_denies_that_they_changed(desk):
    blocker = desk.root.with_name("profile")
    blocker.touch()
    assert "cannot be undone" in await desk.send("a 1")
    assert "could not be recorded" in await desk.send("/diff")
    assert "could not be recorded" in await desk.send("/diff all")
    blocker.unlink()
    await desk.send("a 2", "/undo")
    assert "Only the conversation" in await desk.send("/undo")
    assert desk.state == ({"a": "1"}, [])


async def test_pruned_checkpoints_leave_the_files_alone(desk):
    await desk.send("a 1")
    await desk.store.clear()
    assert "pruned" in await desk.send("/undo")
    assert desk.state == ({"a": "1"}, [])
