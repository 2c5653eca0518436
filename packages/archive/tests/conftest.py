import subprocess
import sys

import pytest

from generalist.archive import FileArchive, Scope
from generalist.core import AssistantMessage, Text, UserMessage

PRELUDE = """
import asyncio, os, sys
from pathlib import Path
from generalist.archive import FileArchive, Scope
from generalist.core import *
archive = FileArchive(Path(sys.argv[1]), Scope.shared())
run = asyncio.run
"""


@pytest.fixture
def history(tmp_path):
    return tmp_path / "history"


@pytest.fixture
def folder(history):
    return history / "scopes" / "global"


@pytest.fixture
def warned():
    return []


@pytest.fixture
async def archive(history, warned):
    archive = FileArchive(history, Scope.shared(), warn=warned.append)
    yield archive
    await archive.aclose()


@pytest.fixture
def talk():
    return lambda prompt="Hello", answer="Hi": [
        UserMessage(prompt),
        AssistantMessage((Text(answer),)),
    ]


@pytest.fixture
def keep(archive):
    """Store a closed conversation, and return its id."""

    async def keep(entries, recover=False):
        journal = archive.create(entries)
        await journal.aclose(recover=recover)
        return journal.id

    return keep


@pytest.fixture
def spawn(history):
    """Run code in another process that has an `archive` of the same scope."""
    started = []

    def spawn(code):
        command = [sys.executable, "-c", PRELUDE + code, history]
        pipe = subprocess.PIPE
        started.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))
        return started[-1]

    yield spawn
    for process in started:
        with process:
            process.kill()
