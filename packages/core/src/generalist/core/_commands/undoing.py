"""Commands that show what the agent changed, and take it back."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any

from generalist.core._commands.command import Answer, Command
from generalist.core._errors import CommandError, NotStored, StorageError
from generalist.core._log.checkpoints import Checkpoints, Reverted
from generalist.core._log.entries import Checkpoint, Redo, Rewind
from generalist.core._messages import Message, UserMessage
from generalist.core._session.controls import Controls
from generalist.core._session.events import DraftRestored, Option, TextShown
from generalist.core._session.lines import kind_of
from generalist.core._text.display import one_line
from generalist.core._text.fencing import in_fence

_MOST_TURNS = 100
_MOST_NAMES = 8
_WHAT = {
    "both": "The files and the conversation",
    "files": "The files only",
    "conversation": "The conversation only",
}
_NO_SNAPSHOT = "No snapshot was taken, so changes to files stay"
_CONVERSATION_ALONE = "/rewind can take back the conversation alone."


async def _diff(controls: Controls, _: str) -> Answer:
    store, changes = _recorded(controls)
    for change in reversed(changes):
        if text := await store.diff([change]):
            return _shown(controls, "What the agent changed last", text)
    return _no_change(store)


async def _diff_all(controls: Controls, _: str) -> Answer:
    store, changes = _recorded(controls)
    text = await store.diff(changes) if changes else ""
    title = "All that the agent changed, with any edits of yours to those files between turns"
    return _shown(controls, title, text) if text else _no_change(store)


def _recorded(controls: Controls) -> tuple[Checkpoints, list[Checkpoint]]:
    store, changes = controls.snapshots.store, controls.conversation.timeline.changes()
    if store is None or (changes and not any(change.before for change in changes)):
        raise CommandError("No snapshot was taken, so there is nothing to compare.")
    return store, _covered(changes)


def _covered(changes: Sequence[Checkpoint]) -> list[Checkpoint]:
    return [change for change in changes if change.before not in ("", change.after)]


def _shown(controls: Controls, title: str, diff: str) -> TextShown:
    return TextShown(title, in_fence(controls.clean(diff).rstrip("\n"), "diff"), "markdown")


def _no_change(store: Checkpoints) -> str:
    return f"The agent has changed no file. Not covered: {store.not_covered}."


async def _undo(controls: Controls, _: str) -> Answer:
    if not (turns := controls.conversation.timeline.turns):
        raise CommandError("There is nothing to undo.")
    await _confirm_if_unended(controls, turns[-1])
    return await _to_the_end(_go_back(controls, turns[-1], "both"))


async def _rewind(controls: Controls, argument: str) -> Answer:
    timeline = controls.conversation.timeline
    turns = {str(number): turn for number, turn in enumerate(timeline.turns, 1)}
    if not turns:
        raise CommandError("There is nothing to rewind.")
    number, _, what = " ".join(argument.lower().split()).partition(" ")
    if (number and number not in turns) or (what and what not in _WHAT):
        raise CommandError(f"Give a turn from 1 to {len(turns)}, then files, conversation or both.")
    options = (Option(n, f"{n}  {label}") for n, label in await _turns(controls))
    number = number or await controls.ask.choose("Go back to before", options) or ""
    if number and not what:
        options = (Option(*pair) for pair in _WHAT.items())
        what = await controls.ask.choose("What goes back?", options) or ""
    if not what:
        return "Nothing went back. /rewind TURN files, conversation or both asks no question."
    if what != "conversation":
        await _confirm_if_unended(controls, turns[number])
    return await _to_the_end(_go_back(controls, turns[number], what))


async def _turns(controls: Controls) -> list[tuple[str, str]]:
    timeline = controls.conversation.timeline
    latest = list(enumerate(timeline.turns, 1))[::-1][:_MOST_TURNS]
    return [(str(number), _label(timeline.messages[turn])) for number, turn in latest]


async def _confirm_if_unended(controls: Controls, turn: int) -> None:
    """After a crash, the turn's changes cannot be told from what the user has done since."""
    store, changes = controls.snapshots.store, controls.conversation.timeline.unended(turn)
    if not (store and (changes := _covered(changes))):
        return
    try:
        paths = await store.touched(changes)
    except NotStored:
        return  # so no file can go back, as the revert will say
    except StorageError as error:
        raise CommandError(f"{error} {_CONVERSATION_ALONE}") from None
    doubt = f"A turn's end was never recorded, so these may hold your own work: {_names(paths)}."
    if paths and not await controls.ask.confirm(f"{doubt} Take them back?", "Restore or delete"):
        why = "" if controls.ask.attended else ", as there is nobody to ask"
        raise CommandError(f"Nothing went back{why}. {doubt} {_CONVERSATION_ALONE}")


async def _go_back(controls: Controls, turn: int, what: str) -> str:
    conversation = controls.conversation
    prompt, changes = conversation.messages[turn], conversation.timeline.changes(turn)
    controls.goal.pause()
    reverted, report = None, "The files are left as they are."
    if what != "conversation":
        reverted, report = await _revert(controls, changes)
    if what == "files" and not reverted:
        raise CommandError(f"Nothing went back. {report}")
    files = what != "conversation" and bool(reverted or not changes or _is_idle(changes))
    snapshots = (reverted.before, reverted.after) if reverted else ("", "")
    conversation.add(Rewind(turn, what != "files", files, *snapshots))
    controls.shelf.announce()
    if what != "files" and (draft := _as_typed(prompt)):
        controls.emit(DraftRestored(draft))
    went = "Went" if files or what == "conversation" else "Only the conversation went"
    return f"{went} back to before “{_label(prompt)}”. /redo takes that back.\n{report}"


def _is_idle(changes: Sequence[Checkpoint]) -> bool:
    return all(change.before and change.before == change.after for change in changes)


async def _redo(controls: Controls, _: str) -> Answer:
    if not (rewinds := controls.conversation.timeline.rewinds):
        raise CommandError("There is nothing to redo. It works until the next prompt.")
    return await _to_the_end(_go_forward(controls, rewinds[-1]))


async def _go_forward(controls: Controls, rewind: Rewind) -> str:
    report = ""
    if rewind.before:
        change = Checkpoint(rewind.turn, rewind.before, rewind.after)
        _, report = await _revert(controls, [change])
    controls.conversation.add(Redo())
    controls.shelf.announce()
    return f"Redone. {report}".strip()


async def _revert(controls: Controls, changes: Sequence[Checkpoint]) -> tuple[Reverted | None, str]:
    if not (store := controls.snapshots.store):
        return None, f"{_NO_SNAPSHOT}."
    gap = "" if all(change.before for change in changes) else _NO_SNAPSHOT
    if not (covered := _covered(changes)):
        return None, f"{gap}." if gap else _no_change(store).replace("has changed", "had changed")
    try:
        done = await store.revert(covered)
    except NotStored as error:
        return None, str(error)
    except StorageError as error:
        raise CommandError(f"{error} {_CONVERSATION_ALONE}") from None
    lines = _report(done)
    if gap:
        lines.append(f"{gap} for some of those turns.")
    return done, "\n".join([*lines, f"Not covered: {store.not_covered}."])


def _report(done: Reverted) -> list[str]:
    groups = {
        "Restored: {}.": done.restored,
        "Deleted: {}.": done.deleted,
        "Later edits to {} were replaced.": done.edited_since,
        "Could not be put back: {}.": done.skipped,
        "Deleted earlier, and not recoverable (ignored or too large): {}.": done.lost,
    }
    lines = [sentence.format(_names(paths)) for sentence, paths in groups.items() if paths]
    if done.restored or done.deleted:
        lines.append(f"To see a file as it was before this: {done.rescue}")
    return lines or ["No file had to change."]


async def _to_the_end(work: Coroutine[Any, Any, str]) -> str:
    """An interrupt must not part the files from the log."""
    task = asyncio.create_task(work)
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            continue
    return task.result()


def _names(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _MOST_NAMES:,} more" if len(paths) > _MOST_NAMES else ""
    return ", ".join(one_line(path, 80) for path in paths[:_MOST_NAMES]) + more


def _label(prompt: Message) -> str:
    return one_line(getattr(prompt, "label", "") or prompt.text, 60)


def _as_typed(prompt: Message) -> str:
    if not isinstance(prompt, UserMessage) or prompt.author != "user":
        return ""
    ran = any(attachment.kind == "output" for attachment in prompt.attachments)
    return prompt.text if ran or kind_of(prompt.text) == "prompt" else f"\\{prompt.text}"


COMMANDS = (
    Command("/diff", "Show the agent's latest changes to files", _diff),
    Command("/diff all", "Show all its changes in this conversation", _diff_all),
    Command("/undo", "Take back the last turn: files and conversation", _undo),
    Command("/redo", "Take back an undo or a rewind", _redo),
    Command(
        "/rewind [TURN] [WHAT]",
        "Go back to before a turn: files, conversation or both",
        _rewind,
        suggest=_turns,
    ),
)
