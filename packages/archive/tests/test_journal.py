import asyncio
import os
import random
import resource
from contextlib import aclosing, contextmanager, suppress

import pytest

from generalist.archive import FileArchive, Scope
from generalist.core import (
    AssistantMessage,
    NotStored,
    QueueItem,
    StorageError,
    ToolCall,
    ToolResult,
    UserMessage,
)
from generalist.core._internal import Epoch, GoalSet, ModelChosen, PermissionsSet, Unqueued

WORK = QueueItem(1, "later", "follow_up")
CALL = AssistantMessage((ToolCall("a", "python", {}),))


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def test_a_conversation_with_nothing_in_it_leaves_no_trace(archive, history):
    quiet = [Epoch("e"), ModelChosen("p", "m"), UserMessage("n", "host"), GoalSet("")]
    journal = archive.create([*quiet, PermissionsSet({})])
    await journal.flush()
    assert (journal.stored, journal.behind) == (False, False)
    assert await archive.recover() is None
    assert [*await archive.listing(), *await archive.search("n"), *await archive.inputs()] == []
    await journal.aclose()
    assert not history.exists()


@pytest.mark.parametrize("mask", [0, 0o277])
async def test_everything_is_private_whatever_the_umask(archive, history, keep, talk, mask):
    before = os.umask(mask)
    try:
        archive.remember_input("Hello", await keep([WORK, *talk()], recover=True))
        await archive.save("name", talk())
        assert len(await archive.search("hello")) == 2
    finally:
        os.umask(before)
    for path in (history, *history.rglob("*")):
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600), path


@pytest.mark.parametrize("exists", [False, True])
async def test_a_full_disk_loses_nothing(archive, folder, talk, exists):
    entries = talk() if exists else []
    journal = archive.create(entries)
    await journal.flush()
    before = {path: path.read_bytes() for path in folder.glob("*.jsonl")}
    with room_for(1_000_000):
        for text in ("x" * 1_100_000, "after"):
            entries.append(UserMessage(text))
            journal.append(entries[-1])
            with pytest.raises(StorageError, match="free space"):
                await journal.flush()
    assert journal.behind
    assert {path: path.read_bytes() for path in folder.iterdir() if path.stat().st_size} == before
    await journal.flush()
    assert not journal.behind
    assert await archive.read(journal.id) == entries


async def test_a_close_that_fails_says_so_and_lets_go(archive, talk):
    journal = archive.create(talk())
    await journal.flush()
    with room_for(1_000_000):
        journal.append(UserMessage("x" * 1_100_000))
        with pytest.raises(StorageError):
            await journal.aclose()
    stored = await archive.find(journal.id)
    assert (stored.live, stored.interrupted) == (False, True)


async def test_a_journal_removed_while_open_is_reported(archive, folder, talk):
    journal = archive.create(talk())
    await journal.flush()
    (folder / f"{journal.id}.jsonl").unlink()
    journal.append(UserMessage("more"))
    with pytest.raises(StorageError, match="deleted or replaced"):
        await journal.aclose()


@pytest.mark.parametrize("seed", range(3))
async def test_all_that_was_acknowledged_survives_a_kill(archive, spawn, seed):
    process = spawn("""
journal = archive.create([GoalSet("go on")])
for number in range(10**6):
    journal.append(UserMessage(f"{number} " + "x" * 5000))
    run(journal.flush())
    print(number, flush=True)
""")
    for _ in range(random.Random(seed).randrange(1, 80)):
        last = process.stdout.readline()
    assert (await archive.find("autosave")).live
    assert await archive.recover() is None
    process.kill()
    process.wait()
    last = int([last, *process.stdout][-1])
    assert (await archive.find("autosave")).interrupted
    resumed = await archive.recover()
    numbers = [int(entry.text.split()[0]) for entry in resumed.entries[1:]]
    assert numbers in (list(range(last + 1)), list(range(last + 2)))


async def test_a_live_conversation_is_copied_without_its_queue(archive, folder, talk):
    journal = archive.create([*talk(), WORK, CALL])
    await journal.flush()
    before = (folder / f"{journal.id}.jsonl").read_bytes()
    copy = await archive.resume("autosave")
    assert (copy.copy_of.id, copy.copy_of.live) == (journal.id, True)
    assert copy.entries[:-1] == [*talk(), CALL]
    assert copy.entries[-1].outcome == "interrupted"
    assert await archive.read(copy.journal.id) == copy.entries
    assert (folder / f"{journal.id}.jsonl").read_bytes() == before
    with pytest.raises(StorageError, match="is open"):
        await archive.delete(journal.id)


async def test_a_child_does_not_keep_the_lock(archive, spawn):
    process = spawn("""
import subprocess
run(archive.create([UserMessage("Hello")]).flush())
subprocess.Popen(["cat"], close_fds=False)
os._exit(0)
""")
    process.wait()
    assert (await archive.resume("autosave")).copy_of is None


async def test_listing_does_not_make_a_conversation_look_live(archive, keep, talk, spawn):
    await keep(talk())
    lister = spawn("print(flush=True)\nwhile True: run(archive.listing())")
    lister.stdout.readline()
    for _ in range(200):
        resumed = await archive.resume("autosave")
        assert resumed.copy_of is None
        await resumed.journal.aclose()


async def test_cancelling_leaks_no_lock_and_loses_no_entry(archive, keep, talk):
    entries = talk() * 300
    name = await keep(entries)
    for step in range(30):
        task = asyncio.create_task(archive.resume(name))
        await asyncio.sleep(step / 5000)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await (await task).journal.aclose()
        resumed = await archive.resume(name)
        assert (resumed.copy_of, resumed.entries) == (None, entries)
        entries.append(UserMessage(str(step)))
        resumed.journal.append(entries[-1])
        task = asyncio.create_task(resumed.journal.flush())
        await asyncio.sleep(0)
        task.cancel()
        await resumed.journal.aclose()


async def test_looking_does_not_make_a_conversation_the_latest(archive, keep, talk):
    older, newer = await keep(talk()), await keep(talk())
    await (await archive.resume(older)).journal.aclose()
    assert (await archive.find("autosave")).id == newer
    (await archive.resume(older)).journal.append(UserMessage("more"))
    assert (await archive.find("AutoSave")).id == older


async def test_recovery_offers_the_latest_with_work(archive, keep, talk, folder, warned):
    goal = await keep([GoalSet("ship")], recover=True)
    queued = await keep([WORK], recover=True)
    declined = await keep([WORK])
    await keep([WORK, Unqueued(1)], recover=True)
    await keep(talk(), recover=True)
    damaged = await keep([WORK, ToolResult("none", "x")], recover=True)
    assert [(await archive.recover()).journal.id for _ in range(2)] == [queued, goal]
    assert await archive.recover() is None
    assert {path.stem for path in folder.glob("*.pending")} == {goal, queued, damaged}
    [warning] = warned
    assert damaged in warning
    await (await archive.resume(declined)).journal.aclose(recover=True)
    assert (await archive.recover()).journal.id == declined


@pytest.mark.parametrize(
    ("ending", "interrupted"),
    [
        ([], False),
        ([UserMessage("note", "host"), Epoch("e")], False),
        ([UserMessage("x" * 50_000), Epoch("e")], True),
        ([CALL], True),
        ([CALL, ToolResult("a", "done")], True),
        ([CALL, ToolResult("a", "no", "denied")], False),
    ],
)
async def test_a_listing_shows_titles_and_unfinished_turns(
    archive, keep, talk, ending, interrupted
):
    await keep([UserMessage("note", "host"), *talk(" Two\nlines\x1b " + "y" * 500), *ending])
    [stored] = await archive.listing()
    assert stored.interrupted == interrupted
    assert stored.title.startswith("Two lines␛ yyy")
    assert len(stored.title) < 80


async def test_closing_the_archive_finishes_its_journals(archive, history):
    archive.create([WORK])
    await archive.aclose()
    other = FileArchive(history, Scope.shared())
    assert (await other.recover()).entries == [WORK]
    await other.aclose()


async def test_unattended_work_is_neither_continued_nor_recovered(tmp_path):
    async with aclosing(FileArchive(tmp_path, Scope.shared(), unattended=True)) as jobs:
        journal = jobs.create([UserMessage("a job"), GoalSet("unfinished")])
    async with aclosing(FileArchive(tmp_path, Scope.shared())) as own:
        assert await own.recover() is None
        with pytest.raises(NotStored):
            await own.resume("autosave")
        assert (await own.find(journal.id)).unattended
        await own.delete(journal.id)
    assert not list(tmp_path.rglob(f"{journal.id}*"))


async def test_the_draft_of_a_killed_process_goes_with_the_next_conversation(tmp_path):
    draft = tmp_path / "scopes/global/.draft-killed"
    draft.parent.mkdir(parents=True)
    draft.write_text("a prompt")
    async with aclosing(FileArchive(tmp_path, Scope.shared())) as archive:
        archive.create([UserMessage("next")])
    assert not draft.exists()
