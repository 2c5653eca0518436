import pytest

from generalist import core
from generalist.core._internal import command_table
from generalist.tui._dialogs.help import HelpDialog
from generalist.tui._dialogs.questions import question_dialog
from generalist.tui._dialogs.queue import QueueDialog
from generalist.tui._dialogs.reasoning import ReasoningDialog
from generalist.tui._dialogs.search import FilesDialog, FindDialog, HistoryDialog
from generalist.tui._reasoning_log import ReasoningLog
from generalist.tui._transcript.view import TranscriptView

BAD = "[/b][@click=app.quit]\x1b]0;x\x07\x9b界\t\u2028\r\nend"
OPTIONS = (core.Option("no", "Cancel"), core.Option("yes", BAD))
QUESTIONS = {
    "permission": core.PermissionAsked(
        1, core.PermissionRequest(core.ToolCall("1", BAD, {BAD: BAD}), tuple(core.Decision))
    ),
    "confirm": core.ChoiceAsked(1, BAD, OPTIONS, True),
    "picker": core.ChoiceAsked(1, BAD, OPTIONS[::-1]),
    "text": core.TextAsked(1, BAD, BAD),
}


@pytest.fixture(params=[*QUESTIONS, "help", "queue", "reasoning", "find", "history", "files"])
async def dialog(request, session, connection):
    if request.param in QUESTIONS:
        return question_dialog(QUESTIONS[request.param], lambda: 0)
    log = ReasoningLog()
    log.feed(core.ReasoningDelta(BAD))
    session.queue.add(BAD, "steer")
    return {
        "help": lambda: HelpDialog(
            core.TableShown(BAD, ("Key", "Does"), ((BAD, BAD),)), command_table()
        ),
        "queue": lambda: QueueDialog(connection, lambda: True),
        "reasoning": lambda: ReasoningDialog(log),
        "find": lambda: FindDialog(TranscriptView()),
        "history": lambda: HistoryDialog([BAD]),
        "files": lambda: FilesDialog(connection),
    }[request.param]()


@pytest.mark.parametrize(
    ("key", "sizes"), [("escape", [(20, 8), (5, 3), (1, 1), (160, 50)]), ("ctrl+c", [])]
)
async def test_it_survives_any_text_and_size_and_keeps_its_keys(show, dialog, key, sizes):
    async with show(dialog) as app:
        await app.paste(BAD)
        for size in sizes:
            await app.pilot.resize_terminal(*size)
            await app.keys("down", "pagedown")
        await app.sees("Esc")
        assert all(row.isprintable() for row in app.rows)
        await app.keys(key)
        assert await app.result() is None
        assert app.escaped == []


async def test_help_lists_the_keys_and_scrolls_to_the_last_command(show):
    keys = core.TableShown("Keys", ("Key", "Does"), (("F9", "x"),))
    async with show(HelpDialog(keys, command_table())) as app:
        assert "F9" in app.text
        await app.wheel()
        await app.sees("↑ 3 more lines above")
        await app.keys("end")
        await app.sees(command_table().rows[-1][0])
        await app.keys("f1")
        assert await app.result() is None
