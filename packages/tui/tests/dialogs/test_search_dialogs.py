import asyncio

import pytest

from generalist.core import Agent, Notice, Session, tool
from generalist.tui._dialogs import search
from generalist.tui._dialogs.search import FilesDialog, FindDialog, HistoryDialog
from generalist.tui._transcript.view import TranscriptView


async def test_find_jumps_to_the_chosen_match(show):
    view = TranscriptView()
    for n in range(200):
        view.feed(Notice(f"entry {n} {'Needle' if n % 40 == 0 else 'hay'}"))
    async with show(FindDialog(view), beneath=[view]) as app:
        await app.keys(*"nee")
        await app.paste("dle\n")
        await app.sees("1 of 5")
        await app.keys("down", "tab", "tab", "up")
        await app.wheel()
        await app.sees("4 of 5")
        await app.keys("enter")
        await app.result()
        await app.sees("entry 41 hay")


async def test_history_is_newest_first_without_repeats(show):
    async with show(HistoryDialog(["same", "two\nlines", "same", "/help"])) as app:
        await app.sees("1 of 3")
        assert app.text.index("/help") < app.text.index("same") < app.text.index("two ↵ lines")
        await app.keys("ctrl+r", "ctrl+r", "enter")
        assert await app.result() == "two\nlines"


async def test_history_shows_a_match_deep_in_a_long_input(show):
    long = "界" * 5000 + " needle (here"
    async with show(HistoryDialog([long, "other"])) as app:
        await app.keys(*"E (H")
        await app.sees("界 needle (here")
        await app.keys("enter")
        assert await app.result() == long


@pytest.fixture
async def project(model, monkeypatch):
    monkeypatch.setattr(search, "_PAUSE_SECONDS", 0.05)

    @tool
    async def glob(pattern: str) -> list[str]:
        """List."""
        return ["a.py", "my notes.md", "src/", "src/main.py"]

    @tool
    async def grep(pattern: str) -> str:
        """Search."""
        session.searches.append(pattern)
        await session.release.wait()
        return f"src/main.py:7:found {pattern}"

    async with Session(Agent(model), user_tools=[glob, grep]) as session:
        session.searches, session.release = [], asyncio.Event()
        yield session


async def test_an_enter_that_outruns_the_search_takes_its_best_match(show, project):
    async with show(FilesDialog(project.attach(lambda _: None))) as app:
        await app.sees("src/main.py")
        await app.keys(*"notes", "enter")
        assert await app.result() == '@"my notes.md"'


async def test_contents_are_searched_one_query_at_a_time(show, project):
    async with show(FilesDialog(project.attach(lambda _: None))) as app:
        await app.keys("q")
        await app.until(lambda: project.searches)
        for key in "rs":
            await app.keys(key)
            await asyncio.sleep(0.1)
        assert project.searches == ["(?i)q"]
        project.release.set()
        await app.sees("src/main.py:7  found (?i)qrs")
        assert project.searches == ["(?i)q", "(?i)qrs"]
        await app.keys("enter")
        assert await app.result() == "@src/main.py"


async def test_a_failed_file_search_says_why(show, connection):
    async with show(FilesDialog(connection)) as app:
        await app.sees("This session cannot search files.")
