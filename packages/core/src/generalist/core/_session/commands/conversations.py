"""Commands for stored conversations. None calls a model, asks permission or leaves the scope."""

import asyncio
import time
import unicodedata
from collections.abc import Sequence

from generalist.core._errors import CommandError, NameTaken
from generalist.core._events import Notice
from generalist.core._extensions.lifecycle import delete_conversation
from generalist.core._log.conversation import Conversation
from generalist.core._log.entries import Named
from generalist.core._log.journal import TITLE_WIDTH
from generalist.core._log.storage import Stored
from generalist.core._log.transcript import as_document
from generalist.core._protocol.events import Option, StatusChanged, TableShown, TextShown
from generalist.core._session.commands.command import Command, CommandResult
from generalist.core._session.parts import SessionParts
from generalist.core._text.display import one_line
from generalist.core._text.model_text import clip

_SECONDS_BEFORE_NOTICE = 2.0
_MOST_ROWS = 100
_LONGEST_SHOWN = 64 * 1024


def conversation_table(title: str, listing: Sequence[Stored], current: str = "") -> TableShown:
    """Conversations and saves as `/history` lists them."""
    rows = tuple((s.id, _when(s), _state(s, current), s.problem or s.title) for s in listing)
    return TableShown(title, ("ID", "Changed", "State", "Name"), rows)


def conversation_option(stored: Stored) -> Option:
    """A conversation or a save as a picker offers it."""
    return Option(stored.id, f"{one_line(stored.id, 200)}  {_when(stored)}  {stored.title}")


async def _save(parts: SessionParts, name: str) -> CommandResult:
    archive = parts.conversations.archive
    name = _unquoted(name or await parts.questions.text("Save as") or "")
    if not name:
        return "Not saved: it needs a name, as in /save NAME."
    parts.turns.note_model()
    try:
        await archive.save(name, parts.conversation.snapshot())
    except NameTaken:
        question = f"There is already a save called {name}."
        if not await parts.questions.confirm(question, "Replace it"):
            return f"Not saved: there is already a save called {name}, and it is unchanged."
        await archive.save(name, parts.conversation.snapshot(), replace=True)
    return f"Saved as {name}."


async def _rename(parts: SessionParts, typed: str) -> CommandResult:
    conversation = parts.conversation
    name = unicodedata.normalize("NFC", " ".join(_unquoted(typed).split()))
    if not name:
        called = f"This conversation is called {conversation.name!r}. " if conversation.name else ""
        return f"{called}/rename NAME names it."
    if one_line(name, TITLE_WIDTH) != name:
        raise CommandError(
            f"A name has at most {TITLE_WIDTH} characters, and no control characters. "
            "Choose another."
        )
    if name.casefold() == "autosave":
        raise CommandError("`autosave` means the latest conversation. Choose another name.")
    for other in await parts.conversations.others():
        if name.casefold() in (other.id.casefold(), other.name.casefold()):
            kind = "a save" if other.is_save else f"the conversation {other.id}"
            raise CommandError(f"{name!r} already means {kind}. Choose another name.")
    if conversation is not parts.conversation:
        raise CommandError("That conversation has been left, so it was not renamed.")
    conversation.add(Named(name))
    parts.emit(StatusChanged())
    return f"This conversation is now called {name!r}."


async def _load(parts: SessionParts, name: str) -> CommandResult:
    return await _open(parts, _unquoted(name) or await _pick(parts, saves_first=True))


async def _resume(parts: SessionParts, reference: str) -> CommandResult:
    return await _open(parts, _unquoted(reference) or await _pick(parts, saves_first=False))


async def _pick(parts: SessionParts, *, saves_first: bool) -> str | None:
    listing = [
        s for s in await parts.conversations.archive.listing() if s.id != parts.conversations.id
    ]
    if not listing:
        raise CommandError("There is no other conversation or save in this scope.")
    listing.sort(key=lambda stored: stored.is_save != saves_first)
    options = map(conversation_option, listing[:_MOST_ROWS])
    return await parts.questions.choose("Open a conversation", options)


async def _open(parts: SessionParts, reference: str | None) -> CommandResult:
    if not reference:
        return "Nothing was opened. /history lists what there is."
    archive = parts.conversations.archive
    stored = await archive.find(reference)
    if stored.id == parts.conversations.id:
        return "That is this conversation."
    resumed = await archive.resume(stored.id)
    await parts.conversations.move_to(resumed.conversation(), resumed)
    return f"Opened {stored.id}."


async def _fork(parts: SessionParts, _: str) -> CommandResult:
    original = parts.conversations.id
    if not original:
        raise CommandError("There is nothing to fork yet.")
    try:
        await parts.conversations.switch(parts.conversations.new(parts.conversation.snapshot()))
    finally:
        parts.conversations.announce()
    return f"This is now {parts.conversations.id}, a copy. The original is kept: /resume {original}"


async def _clear(parts: SessionParts, _: str) -> CommandResult:
    old = parts.conversations.id
    await parts.conversations.move_to(parts.conversations.emptied())
    await parts.host.reload()
    kept = f" The old one is kept: /resume {old} opens it, and /history forget {old} deletes it."
    return "This is a new conversation." + (kept if old else "")


async def _list(parts: SessionParts, _: str) -> CommandResult:
    listing = await parts.conversations.archive.listing()
    if not listing:
        return "Nothing is stored in this scope yet."
    # A save was named so that it could be found, however old it is.
    shown = [s for index, s in enumerate(listing) if s.is_save or index < _MOST_ROWS]
    title = "History" if shown == listing else f"History ({len(shown)} of {len(listing)})"
    return conversation_table(title, shown, parts.conversations.id)


async def _search(parts: SessionParts, query: str) -> CommandResult:
    await parts.event_buffer.drain()
    slow = Notice("Indexing this scope's conversations. Later searches are quick.")
    reminder = asyncio.get_running_loop().call_later(_SECONDS_BEFORE_NOTICE, parts.emit, slow)
    try:
        matches = await parts.conversations.archive.search(query)
    finally:
        reminder.cancel()
    rows = tuple((m.stored.id, _when(m.stored), one_line(m.snippet, 200)) for m in matches)
    if not rows:
        return "Nothing in this scope matches."
    return TableShown("Matches", ("ID", "Changed", "Text"), rows)


async def _show(parts: SessionParts, reference: str) -> CommandResult:
    reference = _unquoted(reference)
    stored = Conversation(await parts.conversations.archive.read(reference))
    text = as_document(stored, "markdown", with_tools=False) or "It has no messages."
    return TextShown(reference, clip(text, _LONGEST_SHOWN), "markdown")


async def _forget(parts: SessionParts, reference: str) -> CommandResult:
    archive = parts.conversations.archive
    reference = _unquoted(reference)
    if reference.lower() == "autosave":
        raise CommandError(
            "The autosave cannot be forgotten. Use /clear, then forget it by its id."
        )
    stored = await archive.find(reference)
    if stored.id == parts.conversations.id:
        raise CommandError("That is this conversation. Leave it with /clear first.")
    if not await parts.questions.confirm(f"Delete {stored.id} ({stored.title})?", "Delete it"):
        return f"{stored.id} is kept."
    extensions = parts.toolset.extensions
    return await delete_conversation(archive, stored, extensions, parts.checkpoints.store)


async def _references(parts: SessionParts) -> list[tuple[str, str]]:
    return [(stored.id, stored.title) for stored in await parts.conversations.archive.listing()]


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
    Command("/rename [NAME]", "Name this conversation", _rename, immediate=True),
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
