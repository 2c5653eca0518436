import asyncio
import errno
import json
import os

import pytest

from generalist.core import (
    Agent,
    AssistantMessage,
    CallBegun,
    ChangesShown,
    ChoiceAsked,
    Conversation,
    ConversationOpened,
    DraftRestored,
    Event,
    Gate,
    Notice,
    Session,
    Text,
    TextShown,
    ToolCall,
    ToolResult,
    from_json,
    to_json,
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


class Terminal:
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
            self.session.answer(event.id, self.answers.pop(0) if self.answers else None)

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
async def open_terminal(tmp_path):
    terminals = []

    def open_terminal(*arguments, **options):
        terminals.append(Terminal(tmp_path, *arguments, **options))
        return terminals[-1]

    yield open_terminal
    for terminal in terminals:
        await terminal.session.aclose()


@pytest.fixture
async def terminal(open_terminal):
    return open_terminal()


async def test_undo_and_redo_walk_through_the_turns(terminal):
    assert "nothing to undo" in await terminal.send("/undo")
    assert "Restored: a." in await terminal.send("a 1", "hello", "a 2", "/undo")
    assert terminal.state == ({"a": "1"}, ["a 1", "hello"])
    assert terminal.of(DraftRestored) == [DraftRestored("a 2")]
    assert terminal.of(ConversationOpened)[-1].messages == tuple(terminal.log.messages)
    await terminal.send("/undo", "/undo")
    assert terminal.state == ({}, [])
    await terminal.send("/redo", "/redo", "/redo")
    assert terminal.state == ({"a": "2"}, ["a 1", "hello", "a 2"])
    assert "nothing to redo" in await terminal.send("/undo", "hi", "/redo")
    assert "stale" in terminal.model.seen
    assert "a 2" not in terminal.model.seen


async def test_a_call_reports_its_own_files_even_if_it_is_interrupted(terminal):
    await terminal.send("a 1")
    (terminal.root / "mine").write_text("The user saved this between turns.")
    await terminal.send("b stalls")
    results = [each for each in terminal.log.messages if isinstance(each, ToolResult)]
    files = [(r.outcome, [file.path for file in r.effects.files]) for r in results]
    assert files == [("ok", ["a"]), ("interrupted", ["b"])]
    assert [summary.files for summary in terminal.log.timeline.summaries] == [1, 1]


async def test_the_store_is_filled_during_the_reply_and_a_chat_needs_none(terminal):
    await terminal.send("hello")
    assert not terminal.store.size()
    terminal.model.may_finish = terminal.store.folder.exists
    await asyncio.wait_for(terminal.send("a 1"), 60)
    assert len(terminal.store.listing()) == 1


async def test_diff_shows_the_last_change_or_all(terminal):
    assert "No change by the agent" in await terminal.send("/diff")
    last = await terminal.send("a one", "b two", "b two", "hello", "/diff")
    assert ("+one" in last, "+two" in last) == (False, True)
    assert "+one" in await terminal.send("/diff all")


async def test_rewinding_files_alone_is_told_to_the_model(terminal):
    terminal.answers = ["2", "files"]
    await terminal.send("a 1", "b 2", "a 3", "/rewind")
    assert terminal.state == ({"a": "1"}, ["a 1", "b 2", "a 3"])
    await terminal.send("hello", "/undo", "hi")
    assert "put the files back" in terminal.model.seen


async def test_rewinding_the_conversation_alone_leaves_files_to_an_earlier_turn(terminal):
    assert "from 1 to 2" in await terminal.send("a 1", "b 2", "/rewind 3")
    await terminal.send("/rewind 2 conversation", "c 3", "/undo")
    assert terminal.state == ({"a": "1", "b": "2"}, ["a 1"])
    assert "files keep the changes" in terminal.model.seen
    await terminal.send("/undo")
    assert terminal.state == ({}, [])


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        ("leave", ({"a": "mine"}, [])),
        ("all", ({}, [])),
        ("cancel", ({"a": "mine", "b": "1"}, ["a 1", "b 1"])),
        (None, ({"a": "mine", "b": "1"}, ["a 1", "b 1"])),
    ],
)
async def test_a_file_that_changed_since_is_shown_and_asked_about(terminal, answer, state):
    await terminal.send("a 1", "b 1")
    (terminal.root / "a").write_text("mine")
    terminal.answers = [answer]
    await terminal.send("/rewind 1 both")
    assert "Changed again since: a." in terminal.of(Notice)[0].text
    assert terminal.state == state
    await terminal.send("/redo")
    assert terminal.state == ({"a": "mine", "b": "1"}, ["a 1", "b 1"])


@pytest.mark.parametrize(("answer", "files"), [("leave", {"b": "saved"}), ("all", {"b": "old"})])
async def test_a_save_during_the_shortest_call_is_asked_about(terminal, answer, files):
    (terminal.root / "b").write_text("old")
    terminal.meanwhile = lambda: (terminal.root / "b").write_text("saved")
    terminal.answers = [answer]
    await terminal.send("a 1", "/undo")
    assert terminal.of(ChoiceAsked)[0].title.endswith("perhaps by you: b")
    assert terminal.state == (files, [])
    await terminal.send("/redo")
    assert terminal.state == ({"a": "1", "b": "saved"}, ["a 1"])


async def test_with_nobody_to_ask_files_in_doubt_stay(open_terminal):
    terminal = open_terminal(attended=False)
    terminal.meanwhile = lambda: (terminal.root / "b").write_text("1")
    await terminal.send("a 1")
    (terminal.root / "a").write_text("mine")
    assert "Left as they are, being in doubt: a." in await terminal.send("/undo")
    assert terminal.state == ({"a": "mine"}, [])


async def test_what_the_user_saves_while_the_model_replies_is_theirs(terminal):
    terminal.model.may_finish = lambda: (
        terminal.store.folder.exists() and (terminal.root / "b").write_text("2")
    )
    assert "Deleted: a." in await terminal.send("a 1", "/undo")
    assert terminal.state == ({"b": "2"}, [])


async def test_an_undo_that_meets_a_full_disk_can_be_tried_again(terminal, monkeypatch):
    def full(*names, **folders):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    await terminal.send("a 1", "a 2")
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        assert "(No space left on device): a." in await terminal.send("/undo")
    assert terminal.state == ({"a": "2"}, ["a 1", "a 2"])
    await terminal.send("/undo")
    assert terminal.state == ({"a": "1"}, ["a 1"])


async def test_an_interrupted_turn_has_an_end(terminal):
    await terminal.send("a stalls")
    (terminal.root / "b").write_text("mine")
    await terminal.send("/undo")
    assert terminal.state == ({"b": "mine"}, [])


@pytest.fixture
async def crashed_entries(terminal):
    """The log of a session that died in the middle of its second turn's call."""
    await terminal.send("a 1")
    entries = []

    async def never_ends(*arguments, **options):
        entries[:] = entries or terminal.log.snapshot()
        await terminal.store.aclose()
        return (), 0

    terminal.store.changed_files = never_ends
    terminal.store.end = never_ends
    await terminal.send("a 2")
    (terminal.root / "notes").write_text("mine")
    return entries


@pytest.mark.parametrize("since", [(), ("b 3", "/undo")])
@pytest.mark.parametrize("command", ["/undo", "/rewind 2 both"])
async def test_after_a_crash_it_asks_first(crashed_entries, open_terminal, since, command):
    crashed = open_terminal(crashed_entries)
    await crashed.send(*since)
    crashed.answers = ["cancel", "all"]
    assert "Nothing went back" in await crashed.send(command)
    assert "a, notes" in crashed.of(ChoiceAsked)[0].title
    assert crashed.state == ({"a": "2", "notes": "mine"}, ["a 1", "a 2"])
    assert "Deleted: notes" in await crashed.send(command)
    assert crashed.state == ({"a": "1"}, ["a 1"])


async def test_after_a_crash_with_nobody_to_ask_nothing_goes_back(crashed_entries, open_terminal):
    alone = open_terminal(crashed_entries, attended=False)
    assert "nobody to ask" in await alone.send("/undo")
    assert alone.state == ({"a": "2", "notes": "mine"}, ["a 1", "a 2"])


async def test_while_the_store_fails_files_stay_and_nothing_denies_that_they_changed(terminal):
    blocker = terminal.root.with_name("profile")
    blocker.touch()
    assert "cannot be undone" in await terminal.send("a 1")
    assert "could not be recorded" in await terminal.send("/diff")
    assert "could not be recorded" in await terminal.send("/diff all")
    blocker.unlink()
    await terminal.send("a 2", "/undo")
    assert "Only the conversation" in await terminal.send("/undo")
    assert terminal.state == ({"a": "1"}, [])


async def test_pruned_checkpoints_leave_the_files_alone(terminal):
    await terminal.send("a 1")
    await terminal.store.clear()
    assert "pruned" in await terminal.send("/undo")
    assert terminal.state == ({"a": "1"}, [])


def listed(terminal):
    return {file.name: file for file in terminal.of(ChangesShown)[-1].files}


async def test_one_file_goes_back_a_turn_at_a_time_and_the_model_is_told(terminal, open_terminal):
    await terminal.send("a 1", "b 1", "a 2", "/undo a", "/diff")
    assert terminal.state == ({"a": "1", "b": "1"}, ["a 1", "b 1", "a 2"])
    assert list(listed(terminal)) == ["b"]
    assert "Deleted: a." in await terminal.send("/undo ./a")
    assert "no change to a to take back" in await terminal.send("/undo a")
    await terminal.send("/diff all")
    assert list(listed(terminal)) == ["b"]

    later = open_terminal(terminal.log.snapshot())
    await later.send("/redo", "/redo", "hello")
    assert later.state[0] == {"a": "2", "b": "1"}
    assert "took back" not in later.model.seen
    await later.send("/undo all a", "hello")
    assert later.state[0] == {"b": "1"}
    assert "took back a change to a." in later.model.seen
    await later.send("/rewind 1 both")
    assert later.state == ({}, [])


async def test_a_file_that_the_user_edited_goes_back_only_if_they_agree(terminal, open_terminal):
    await terminal.send("a 1")
    (terminal.root / "a").write_text("mine")
    nobody = open_terminal(terminal.log.snapshot(), attended=False)
    assert "Nothing went back" in await nobody.send("/undo a")
    terminal.answers = ["no", "yes"]
    assert "Changed again since" in await terminal.send("/undo a")
    assert terminal.state[0] == {"a": "mine"}
    await terminal.send("/undo a")
    assert terminal.state[0] == {}
    await terminal.send("/redo")
    assert terminal.state[0] == {"a": "mine"}


async def test_every_kind_of_file_is_listed_and_goes_back_by_its_listed_name(terminal):
    root = terminal.root
    before = {"ends": b"a\nb\n", "gone": b"x\n", "old": b"moved\n", "picture": b"\0\1"}
    for name, content in before.items():
        (root / name).write_bytes(content)
    odd = ["all", "all of it", " edge ", "new\nline\x1b[2J", '"quoted"', "日本 語"]

    def change():
        (root / "ends").write_bytes(b"a\r\nb\r\n")
        (root / "gone").unlink()
        (root / "picture").write_bytes(b"\0\2\3")
        (root / "deep/er").mkdir(parents=True)
        (root / "old").rename(root / "deep/er/new")
        (root / "huge").write_text("a long enough line\n" * 30_000)
        for name in odd:
            (root / name).write_text("odd\n")

    terminal.meanwhile = change
    await terminal.send("a 1", "/diff")
    files = listed(terminal)
    shown = terminal.of(ChangesShown)[-1]
    assert from_json(Event, json.loads(json.dumps(to_json(shown)))) == shown
    assert files["ends"].notes == ("These lines now end in CRLF.",)
    assert (files["gone"].status, files["gone"].removed) == ("deleted", 1)
    assert files["deep/er/new"].notes == ("Moved from old.",)
    assert files["picture"].notes == ("It is not text.", "Its size was 2 bytes, and is 3 bytes.")
    assert files["huge"].added == 30_000
    assert "Only the start" in files["huge"].notes[0]
    for name in files:
        assert name.isprintable()
        assert "Took back" in await terminal.send(f"/undo {name}")
    assert {path.name: path.read_bytes() for path in root.iterdir()} == before
    assert "No change by the agent" in await terminal.send("/diff")
