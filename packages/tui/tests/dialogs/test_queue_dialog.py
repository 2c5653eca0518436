import pytest

from generalist.core import DraftRestored
from generalist.tui._dialogs.queue import QueueDialog


@pytest.fixture
async def dialog(session):
    for line in ("running", "first", "second", "/clear"):
        session.submit(line, follow_up=True)
    connection = session.attach(lambda numbered: dialog.feed(numbered.event))
    dialog = QueueDialog(connection, lambda: dialog.draft_is_free)
    dialog.draft_is_free = True
    return dialog


def texts(session):
    return [item.text for item in session.queue.items]


async def test_reorder_switch_and_delete(show, dialog, session):
    async with show(dialog) as app:
        await app.keys("shift+down", "shift+down", "shift+up", "s")
        assert texts(session) == ["second", "first", "/clear"]
        await app.sees("› steer      first")
        await app.keys("d", "s")
        assert texts(session) == ["second", "/clear"]
        await app.sees("A command is always a follow-up")
        await app.keys("delete", "d", "d")
        await app.sees("Nothing is queued")


async def test_the_choice_follows_its_item_as_the_queue_moves(show, dialog, session):
    async with show(dialog) as app:
        await app.wheel()
        await app.sees("› follow-up  second")
        session.queue.delete(session.queue.items[0].id)
        await app.sees("1 of 2")
        assert "› follow-up  second" in app.text


@pytest.mark.parametrize(("key", "sent"), [("enter", "first!"), ("escape", "first")])
async def test_an_item_is_held_while_it_is_edited(show, dialog, session, model, key, sent):
    async with show(dialog) as app:
        await app.keys("e")
        await app.sees("Edit the queued message")
        model.release.set()
        await app.keys("!")
        assert model.prompts == ["running"]
        await app.keys(key)
        await app.until(lambda: len(model.prompts) == 3)
        assert model.prompts == ["running", sent, "second"]


async def test_restore_never_overwrites_a_draft(show, dialog, session):
    async with show(dialog) as app:
        dialog.draft_is_free = False
        await app.keys("r")
        await app.sees("clear your draft first")
        assert len(texts(session)) == 3
        dialog.draft_is_free = True
        await app.click_on("second")
        events = []
        session.subscribe(events.append)
        await app.keys("r")
        await app.result()
        assert DraftRestored("second") in events
        assert texts(session) == ["first", "/clear"]


async def test_an_edit_of_an_item_that_has_gone_comes_back_as_a_draft(show, dialog, session):
    events = []
    session.subscribe(events.append)
    async with show(dialog) as app:
        await app.keys("e")
        await app.sees("Edit the queued message")
        session.queue.delete(session.queue.items[0].id)
        await app.keys("!", "enter")
        await app.sees("already left the queue")
        assert DraftRestored("first!") in events
