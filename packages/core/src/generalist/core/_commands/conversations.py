"""Commands for stored conversations. None calls a model, asks permission or leaves the scope."""

import asyncio
import time
from collections.abc import Sequence

from generalist.core._commands.command import Answer, Command
from generalist.core._errors import CommandError, NameTaken
from generalist.core._events import Notice
from generalist.core._extensions.lifecycle import delete_conversation
from generalist.core._log.conversation import Conversation
from generalist.core._log.storage import Stored
from generalist.core._log.transcript import as_document
from generalist.core._protocol.events import Option, TableShown, TextShown
from generalist.core._session.controls import Controls
from generalist.core._text.display import one_line
from generalist.core._text.model_text import clip

_PATIENCE = 2.0
_MOST_ROWS = 100
_LONGEST_SHOWN = 64 * 1024


def conversation_table(title: str, listing: Sequence[Stored], current: str = "") -> TableShown:
    """Conversations and saves as `/history` lists them."""
    rows = tuple((s.id, _when(s), _state(s, current), s.problem or s.title) for s in listing)
    return TableShown(title, ("Name", "Changed", "State", "Begins with"), rows)


async def _save(controls: Controls, name: str) -> Answer:
    archive = controls.shelf.archive
    name = _unquoted(name or await controls.ask.text("Save as") or "")
    if not name:
        return "Not saved: it needs a name, as in /save NAME."
    controls.turns.note_model()
    try:
        await archive.save(name, controls.conversation.snapshot())
    except NameTaken:
        if not await controls.ask.confirm(f"There is already a save called {name}.", "Replace it"):
            return f"Not saved: there is already a save called {name}, and it is unchanged."
        await archive.save(name, controls.conversation.snapshot(), replace=True)
    return f"Saved as {name}."


async def _load(controls: Controls, name: str) -> Answer:
    return await _open(controls, _unquoted(name) or await _pick(controls, saves_first=True))


async def _resume(controls: Controls, reference: str) -> Answer:
    return await _open(controls, _unquoted(reference) or await _pick(controls, saves_first=False))


async def _pick(controls: Controls, *, saves_first: bool) -> str | None:
    listing = [s for s in await controls.shelf.archive.listing() if s.id != controls.shelf.id]
    if not listing:
        raise CommandError("There is no other conversation or save in this scope.")
    listing.sort(key=lambda stored: stored.is_save != saves_first)
    options = (Option(s.id, f"{s.id}  {_when(s)}  {s.title}") for s in listing[:_MOST_ROWS])
    return await controls.ask.choose("Open a conversation", options)


async def _open(controls: Controls, reference: str | None) -> Answer:
    if not reference:
        return "Nothing was opened. /history lists what there is."
    archive = controls.shelf.archive
    stored = await archive.find(reference)
    if stored.id == controls.shelf.id:
        return "That is this conversation."
    resumed = await archive.resume(stored.id)
    await controls.move_to(Conversation(resumed.entries, resumed.journal), resumed)
    return f"Opened {stored.id}."


async def _fork(controls: Controls, _: str) -> Answer:
    original = controls.shelf.id
    if not original:
        raise CommandError("There is nothing to fork yet.")
    try:
        await controls.shelf.switch(controls.shelf.new(controls.conversation.snapshot()))
    finally:
        controls.shelf.announce()
    return f"This is now {controls.shelf.id}, a copy. The original is kept: /resume {original}"


async def _clear(controls: Controls, _: str) -> Answer:
    old = controls.shelf.id
    await controls.move_to(controls.shelf.emptied())
    kept = f" The old one is kept: /resume {old} opens it, and /history forget {old} deletes it."
    return "This is a new conversation." + (kept if old else "")


async def _list(controls: Controls, _: str) -> Answer:
    listing = await controls.shelf.archive.listing()
    if not listing:
        return "Nothing is stored in this scope yet."
    # A save was named so that it could be found, however old it is.
    shown = [s for index, s in enumerate(listing) if s.is_save or index < _MOST_ROWS]
    title = "History" if shown == listing else f"History ({len(shown)} of {len(listing)})"
    return conversation_table(title, shown, controls.shelf.id)


async def _search(controls: Controls, query: str) -> Answer:
    await controls.outbox.drain()
    slow = Notice("Indexing this scope's conversations. Later searches are quick.")
    reminder = asyncio.get_running_loop().call_later(_PATIENCE, controls.emit, slow)
    try:
        matches = await controls.shelf.archive.search(query)
    finally:
        reminder.cancel()
    rows = tuple((m.stored.id, _when(m.stored), one_line(m.snippet, 200)) for m in matches)
    if not rows:
        return "Nothing in this scope matches."
    return TableShown("Matches", ("Name", "Changed", "Text"), rows)


async def _show(controls: Controls, reference: str) -> Answer:
    reference = _unquoted(reference)
    stored = Conversation(await controls.shelf.archive.read(reference))
    text = as_document(stored, "markdown", with_tools=False) or "It has no messages."
    return TextShown(reference, clip(text, _LONGEST_SHOWN), "markdown")


async def _forget(controls: Controls, reference: str) -> Answer:
    archive = controls.shelf.archive
    reference = _unquoted(reference)
    if reference.lower() == "autosave":
        raise CommandError(
            "The autosave cannot be forgotten. Use /clear, then forget it by its id."
        )
    stored = await archive.find(reference)
    if stored.id == controls.shelf.id:
        raise CommandError("That is this conversation. Leave it with /clear first.")
    if not await controls.ask.confirm(f"Delete {stored.id} ({stored.title})?", "Delete it"):
        return f"{stored.id} is kept."
    return await delete_conversation(archive, stored, controls.hosting.toolset.extensions)


async def _references(controls: Controls) -> list[tuple[str, str]]:
    return [(stored.id, stored.title) for stored in await controls.shelf.archive.listing()]


def _unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] and name[0] in "'\"" else name


def _when(stored: Stored) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(stored.updated))


def _state(stored: Stored, current: str) -> str:
    states = {
        "unreadable": stored.problem,
        "save": stored.is_save,
        "this one": stored.id == current,
        "open": stored.live,
        "interrupted": stored.interrupted,
    }
    return next((state for state, holds in states.items() if holds), "")


COMMANDS = (
    Command("/clear", "Start a new conversation. The old one is kept", _clear),
    Command("/resume [ID]", "Go back to a conversation", _resume, suggest=_references),
    Command("/fork", "Go on in a copy of this conversation", _fork),
    Command("/save [NAME]", "Keep the conversation as it is now, under a name", _save),
    Command("/load [NAME]", "Go on from a save, which stays as it is", _load, suggest=_references),
    Command("/history", "List this scope's conversations and saves", _list, immediate=True),
    Command("/history list", "The same", _list, immediate=True),
    Command("/history search QUERY", "Search their text and tool names", _search, immediate=True),
    Command(
        "/history show NAME",
        "Read one without opening it",
        _show,
        immediate=True,
        suggest=_references,
    ),
    Command("/history forget NAME", "Delete one, after asking", _forget, suggest=_references),
)
