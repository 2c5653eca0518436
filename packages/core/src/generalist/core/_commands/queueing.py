"""Managing the queue by command, for front ends that have no better way."""

from generalist.core._commands.command import Answer, Command
from generalist.core._errors import CommandError
from generalist.core._log.entries import QueueItem
from generalist.core._protocol.events import DraftRestored, TableShown
from generalist.core._protocol.lines import as_edit_of
from generalist.core._session.controls import Controls
from generalist.core._text.display import one_line


async def _list(controls: Controls, _: str) -> Answer:
    paused = controls.queue.paused
    rows = tuple(
        (str(item.id), "paused" if item in paused else _mode(item), one_line(item.text, 200))
        for item in controls.queue.items
    )
    note = "Change one with /queue edit, delete, move, switch or restore, and its id."
    if paused:
        note += " /queue resume runs those that are paused."
    return (
        TableShown("Queue", ("Id", "Mode", "Text"), rows, note) if rows else "The queue is empty."
    )


async def _edit(controls: Controls, argument: str) -> Answer:
    item, text = _item(controls, argument)
    with controls.queue.editing(item.id):
        if text:
            new: str | None = as_edit_of(item.text, text)
        else:
            new = await controls.ask.line(f"Queued item {item.id}", item.text)
        changed = new is not None and controls.queue.edit(item.id, new)
    return f"Item {item.id} is {'changed' if changed else 'unchanged'}."


async def _delete(controls: Controls, argument: str) -> Answer:
    item, _ = _item(controls, argument)
    controls.queue.delete(item.id)
    return f"Item {item.id} is deleted."


async def _clear(controls: Controls, _: str) -> Answer:
    for item in controls.queue.items:
        controls.queue.delete(item.id)
    return "The queue is empty."


async def _resume(controls: Controls, _: str) -> Answer:
    if not controls.queue.paused:
        return "Nothing in the queue is paused."
    controls.queue.resume()
    return "The queue goes on."


async def _move(controls: Controls, argument: str) -> Answer:
    item, place = _item(controls, argument)
    index = controls.queue.items.index(item)
    places = {"up": index - 1, "down": index + 1}
    places |= {str(number + 1): number for number in range(len(controls.queue.items))}
    if place.lower() not in places:
        raise CommandError(f"Give up, down or a place from 1 to {len(controls.queue.items)}.")
    controls.queue.move(item.id, places[place.lower()])
    return await _list(controls, "")


async def _switch(controls: Controls, argument: str) -> Answer:
    item, _ = _item(controls, argument)
    controls.queue.switch(item.id)
    return f"Item {item.id} is a {_mode(controls.queue.get(item.id) or item)}."


async def _restore(controls: Controls, argument: str) -> Answer:
    latest = max((item.id for item in controls.queue.items), default=0)
    item, _ = _item(controls, argument or str(latest))
    controls.queue.delete(item.id)
    return DraftRestored(item.text)


def _item(controls: Controls, argument: str) -> tuple[QueueItem, str]:
    word, *rest = argument.split(maxsplit=1)
    for item in controls.queue.items:
        if str(item.id) == word.removeprefix("#"):
            return item, "".join(rest)
    if not controls.queue.items:
        raise CommandError("The queue is empty.")
    raise CommandError(f"Nothing in the queue has the id {word[:20]}. /queue lists them.")


async def _ids(controls: Controls) -> list[tuple[str, str]]:
    return [(str(item.id), one_line(item.text, 60)) for item in controls.queue.items]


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
