"""Managing the queue by command, for front ends that have no better way."""

from generalist.core._errors import CommandError
from generalist.core._log.entries import QueueItem
from generalist.core._protocol.events import DraftRestored, TableShown
from generalist.core._protocol.lines import as_edit_of
from generalist.core._session.commands.command import Command, CommandResult
from generalist.core._session.parts import SessionParts
from generalist.core._text.display import one_line


async def _list(parts: SessionParts, _: str) -> CommandResult:
    paused = parts.queue.paused
    rows = tuple(
        (str(item.id), "paused" if item in paused else _mode(item), one_line(item.text, 200))
        for item in parts.queue.items
    )
    note = "Change one with /queue edit, delete, move, switch or restore, and its id."
    if paused:
        note += " /queue resume runs those that are paused."
    return (
        TableShown("Queue", ("Id", "Mode", "Text"), rows, note) if rows else "The queue is empty."
    )


async def _edit(parts: SessionParts, argument: str) -> CommandResult:
    item, text = _item(parts, argument)
    with parts.queue.editing(item.id):
        if text:
            new: str | None = as_edit_of(item.text, text)
        else:
            new = await parts.questions.line(f"Queued item {item.id}", item.text)
        changed = new is not None and parts.queue.edit(item.id, new)
    return f"Item {item.id} is {'changed' if changed else 'unchanged'}."


async def _delete(parts: SessionParts, argument: str) -> CommandResult:
    item, _ = _item(parts, argument)
    parts.queue.delete(item.id)
    return f"Item {item.id} is deleted."


async def _clear(parts: SessionParts, _: str) -> CommandResult:
    for item in parts.queue.items:
        parts.queue.delete(item.id)
    return "The queue is empty."


async def _resume(parts: SessionParts, _: str) -> CommandResult:
    if not parts.queue.paused:
        return "Nothing in the queue is paused."
    parts.queue.resume()
    return "The queue goes on."


async def _move(parts: SessionParts, argument: str) -> CommandResult:
    item, place = _item(parts, argument)
    index = parts.queue.items.index(item)
    places = {"up": index - 1, "down": index + 1}
    places |= {str(number + 1): number for number in range(len(parts.queue.items))}
    if place.lower() not in places:
        raise CommandError(f"Give up, down or a place from 1 to {len(parts.queue.items)}.")
    parts.queue.move(item.id, places[place.lower()])
    return await _list(parts, "")


async def _switch(parts: SessionParts, argument: str) -> CommandResult:
    item, _ = _item(parts, argument)
    parts.queue.switch(item.id)
    return f"Item {item.id} is a {_mode(parts.queue.get(item.id) or item)}."


async def _restore(parts: SessionParts, argument: str) -> CommandResult:
    latest = max((item.id for item in parts.queue.items), default=0)
    item, _ = _item(parts, argument or str(latest))
    parts.queue.delete(item.id)
    return DraftRestored(item.text)


def _item(parts: SessionParts, argument: str) -> tuple[QueueItem, str]:
    word, *rest = argument.split(maxsplit=1)
    for item in parts.queue.items:
        if str(item.id) == word.removeprefix("#"):
            return item, "".join(rest)
    if not parts.queue.items:
        raise CommandError("The queue is empty.")
    raise CommandError(f"Nothing in the queue has the id {word[:20]}. /queue lists them.")


async def _ids(parts: SessionParts) -> list[tuple[str, str]]:
    return [(str(item.id), one_line(item.text, 60)) for item in parts.queue.items]


def _mode(item: QueueItem) -> str:
    return item.mode.replace("_", "-")


COMMANDS = (
    Command("/queue", "List what is waiting", _list, immediate=True),
    *(
        Command(usage, summary, run, immediate=True, suggest=_ids)
        for usage, summary, run in (
            ("/queue edit ID [TEXT]", "Change an item", _edit),
            ("/queue delete ID", "Drop an item", _delete),
            ("/queue move ID PLACE", "Move an item up, down or to a numbered place", _move),
            ("/queue switch ID", "Make a steer a follow-up, or back", _switch),
            ("/queue restore [ID]", "Take an item back into the prompt", _restore),
        )
    ),
    Command("/queue resume", "Run what an interrupt or a failure paused", _resume, immediate=True),
    Command("/queue clear", "Drop every item", _clear, immediate=True),
)
