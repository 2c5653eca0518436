import sqlite3
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from generalist.core import (
    AssistantMessage,
    Attachment,
    Reasoning,
    StorageError,
    ToolCall,
    ToolResult,
    UserMessage,
    sanitise,
)

SAID = 'Straße ÉCOLE 数据库迁移 say "hi" a*b NEAR(x) c++ 100% o_k it\'s -rf body:z \x1b[0m 🙂'


async def found(archive, query):
    return [match.stored.id for match in await archive.search(query)]


async def test_any_query_is_plain_text(archive, keep, talk):
    name = await keep(talk(SAID, "Q"))
    for query in [*SAID.split(), "STRASSE", "école", "数", "据库", '"', "%", "q", "q 迁移", "aß"]:
        assert await found(archive, query) == [name], query
    for query in [
        "",
        " ",
        "say OR nothing",
        "sa*",
        "库据",
        "s_y",
        "j",
        "say absent",
        "\0",
        "\udc80",
    ]:
        assert await found(archive, query) == [], query
    with pytest.raises(StorageError, match="at most"):
        await archive.search("x" * 20_000)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(said=st.text('aAß数" *\x01\n', max_size=12), query=st.text('as数" *\x01', max_size=4))
async def test_a_match_holds_every_word(archive, said, query):
    await archive.save("it", [UserMessage(said)], replace=True)
    words = sanitise(query).casefold().split()
    expected = bool(words) and all(word in sanitise(said).casefold() for word in words)
    assert bool(await archive.search(query)) == expected


async def test_only_what_was_said_and_tool_names_are_indexed(archive, keep, folder):
    call = ToolCall("a", "fetch_page", {"url": "private"})
    name = await keep(
        [
            UserMessage("private", "host"),
            UserMessage("Look", attachments=(Attachment("file", "private", "private"),)),
            AssistantMessage((Reasoning("private"), call)),
            ToolResult("a", "private"),
        ]
    )
    assert await found(archive, "look fetch_page") == [name]
    assert await found(archive, "private") == []
    assert b"private" not in (folder / "index.sqlite").read_bytes()


async def test_the_snippet_shows_the_match(archive, keep, talk):
    await keep(talk("first", "ß" * 500 + " the Needle\x07 here " + "y" * 500))
    [match] = await archive.search("needle")
    assert "the Needle␇ here" in match.snippet
    assert len(match.snippet) <= 120


async def test_results_follow_the_journals_latest_first(archive, keep, talk, folder):
    names = [await keep(talk()) for _ in range(52)]
    assert await found(archive, "hello") == names[:1:-1]
    (await archive.resume(names[0])).journal.append(UserMessage("zebra"))
    (folder / f"{names[-1]}.jsonl").unlink()
    assert await found(archive, "zebra") == [names[0]]
    assert (await found(archive, "hello"))[:2] == [names[0], names[-2]]


@pytest.mark.parametrize("harm", ["missing", "garbage", "cut", "version"])
async def test_the_index_is_rebuilt(archive, keep, talk, folder, harm):
    name = await keep(talk())
    await archive.search("hello")
    index = folder / "index.sqlite"
    if harm == "missing":
        index.unlink()
    elif harm == "version":
        with closing(sqlite3.connect(index)) as database:
            database.executescript("DELETE FROM terms; PRAGMA user_version = 9999")
    else:
        index.write_bytes(b"junk" * 999 if harm == "garbage" else index.read_bytes()[:5000])
    assert await found(archive, "hello") == [name]


async def test_a_damaged_journal_is_skipped_with_one_warning(archive, keep, talk, warned):
    good, bad = await keep(talk()), await keep([*talk(), ToolResult("none", "x")])
    for _ in range(2):
        assert await found(archive, "hello") == [good]
    [warning] = warned
    assert bad in warning


async def test_deleting_leaves_no_trace(archive, keep, talk, folder):
    others = [await keep(talk(f"other {number}")) for number in range(20)]
    journal = archive.create()
    for _ in range(5):
        journal.append(UserMessage("qzqzqz " * 2000))
        assert await found(archive, "qzq") == [journal.id]
    await journal.aclose()
    (folder / ".draft-left").hardlink_to(folder / f"{journal.id}.jsonl")
    await archive.delete(journal.id)
    assert (folder / "index.sqlite").exists()
    for path in folder.iterdir():
        assert journal.id not in path.name
        assert not any(
            trace in path.read_bytes() for trace in (b"qzq", b"zqz", journal.id.encode())
        )
    assert await found(archive, "other") == others[::-1]


async def test_two_processes_can_search_at_once(spawn):
    code = """
for n in range(15):
    run(archive.create([UserMessage(f"<{os.getpid()}>")]).aclose())
    assert len(run(archive.search(f"<{os.getpid()}>"))) == n + 1
"""
    assert [process.wait() for process in (spawn(code), spawn(code))] == [0, 0]


async def test_only_searching_imports_the_database(spawn):
    process = spawn("""
journal = archive.create([GoalSet("go")])
run(journal.aclose(recover=True))
run(run(archive.recover()).journal.aclose())
run(archive.listing()), run(archive.inputs()), run(archive.delete(journal.id))
heavy = {"sqlite3", "sqlmodel", "sqlalchemy"}
if "coverage" in sys.modules:  # It imports sqlite3 itself.
    heavy.remove("sqlite3")
print(heavy & set(sys.modules))
""")
    assert process.stdout.read() == "set()\n"
