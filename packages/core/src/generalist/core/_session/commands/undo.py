"""Commands that take back what the agent did."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any, NamedTuple, TypeVar

from generalist.core._errors import CommandError, NotStored, StorageError
from generalist.core._events import Notice
from generalist.core._log.checkpoints import DoubtfulFile, names
from generalist.core._log.entries import Checkpoint, Redo, Rewind, TakeBack
from generalist.core._messages import Message, UserMessage
from generalist.core._protocol.events import DraftRestored, Option
from generalist.core._protocol.lines import as_prompt
from generalist.core._session.commands.command import Command, CommandResult
from generalist.core._session.commands.diff import (
    NOT_RECORDED,
    covered,
    latest_first,
    no_change,
    store_of,
)
from generalist.core._session.parts import SessionParts
from generalist.core._text.display import one_line

_T = TypeVar("_T")
_MOST_TURNS = 100
_MOST_NAMES_IN_TITLE = 5
_WHAT = {
    "both": "The files and the conversation",
    "files": "The files only",
    "conversation": "The conversation only",
}
_ANSWERS_TO_DOUBT = (
    Option("leave", "Leave them as they are, and go on with the rest"),
    Option("all", "Put them back too"),
    Option("cancel", "Cancel"),
)
_IN_DOUBT = "To put these files back could lose work that is not the agent's."
_TRY_AGAIN = "The conversation has not moved. Put that right, and give the command again."
_CONVERSATION_ALONE = "/rewind can take back the conversation alone."


class _Agreement(NamedTuple):
    """The files in doubt that may go back."""

    files: Sequence[DoubtfulFile] = ()
    could_ask: bool = False
    """Whether the user was there for the question. They may have left since."""


async def _undo(parts: SessionParts, name: str) -> CommandResult:
    if name:
        return await _undo_file(parts, name)
    if not (turns := parts.conversation.timeline.turns):
        raise CommandError("There is nothing to undo.")
    return await _go_back(parts, turns[-1], "both")


async def _undo_file(parts: SessionParts, name: str) -> str:
    store = store_of(parts)
    for change, take_backs in latest_first(parts):
        if change.before and (paths := await store.paths_of(name, [change], take_backs)):
            return await _take_back(parts, name, [change], paths)
    raise _not_changed(name)


async def _undo_all_of_file(parts: SessionParts, name: str) -> CommandResult:
    changes = covered(parts.conversation.timeline.changes())
    if paths := await store_of(parts).paths_of(name, changes):
        return await _take_back(parts, name, changes, paths)
    raise _not_changed(name)


def _not_changed(name: str) -> CommandError:
    shown = one_line(name, 200)
    return CommandError(f"The agent has no change to {shown} to take back. /diff all lists them.")


async def _take_back(
    parts: SessionParts, name: str, changes: Sequence[Checkpoint], paths: Sequence[str]
) -> str:
    """Put back one file. If that could lose somebody else's work, ask first."""
    store = store_of(parts)
    doubts = (await store.plan(changes, paths)).doubts
    if doubts:
        why = (
            f"{name}: {doubts[0].reason}. To take it back could lose work that is not the agent's."
        )
        if not await parts.questions.confirm(why, "Take it back anyway"):
            raise CommandError(f"Nothing went back. {why}")

    async def restore() -> str:
        done = await store.revert(changes, doubts, paths)
        if not (done.restored or done.moved or done.deleted):
            why_not = done.describe() or f"{name} is already as it was."
            raise CommandError(f"Nothing went back. {why_not}")
        parts.conversation.add(TakeBack(name, done.id))
        return f"Took back {name}. /redo takes that back.\n{done.describe()}"

    return await _to_the_end(restore())


async def _changed_names(parts: SessionParts) -> list[tuple[str, str]]:
    changes = covered(parts.conversation.timeline.changes())
    return [(name, "") for name in await store_of(parts).names(changes)]


async def _rewind(parts: SessionParts, argument: str) -> CommandResult:
    timeline = parts.conversation.timeline
    turns = {str(number): turn for number, turn in enumerate(timeline.turns, 1)}
    if not turns:
        raise CommandError("There is nothing to rewind.")
    number, _, what = " ".join(argument.lower().split()).partition(" ")
    if (number and number not in turns) or (what and what not in _WHAT):
        raise CommandError(f"Give a turn from 1 to {len(turns)}, then files, conversation or both.")
    options = (Option(n, f"{n}  {label}") for n, label in await _turns(parts))
    number = number or await parts.questions.choose("Go back to before", options) or ""
    if number and not what:
        options = (Option(*pair) for pair in _WHAT.items())
        what = await parts.questions.choose("What goes back?", options) or ""
    if not what:
        return "Nothing went back. /rewind TURN files, conversation or both asks no question."
    return await _go_back(parts, turns[number], what)


async def _turns(parts: SessionParts) -> list[tuple[str, str]]:
    timeline = parts.conversation.timeline
    latest = list(enumerate(timeline.turns, 1))[::-1][:_MOST_TURNS]
    return [(str(number), _label(timeline.messages[turn])) for number, turn in latest]


async def _go_back(parts: SessionParts, turn: int, what: str) -> str:
    changes = parts.conversation.timeline.changes(turn)
    agreed = _Agreement() if what == "conversation" else await _settle_doubts(parts, changes)
    return await _to_the_end(_rewind_to(parts, turn, what, agreed))


async def _rewind_to(parts: SessionParts, turn: int, what: str, agreed: _Agreement) -> str:
    conversation = parts.conversation
    prompt = conversation.messages[turn]
    changes = conversation.timeline.changes(turn)
    parts.goal.pause()
    id = ""
    report = "The files are left as they are."
    if what != "conversation":
        id, report = await _revert(parts, changes, agreed)
    if what == "files" and not id:
        raise CommandError(f"Nothing went back. {report}")
    files = what != "conversation" and bool(id or not changes)
    conversation.add(Rewind(turn, what != "files", files, id, id))
    parts.conversations.announce()
    if what != "files" and (draft := _as_typed(prompt)):
        parts.emit(DraftRestored(draft))
    went = "Went" if files or what == "conversation" else "Only the conversation went"
    return f"{went} back to before “{_label(prompt)}”. /redo takes that back.\n{report}"


async def _redo(parts: SessionParts, _: str) -> CommandResult:
    timeline = parts.conversation.timeline
    store = parts.checkpoints.store
    in_effect = covered(timeline.changes())
    if store and in_effect and (id := await store.unfinished(in_effect[-1])):
        cut_short = [Checkpoint(0, id, id)]
        agreed = await _settle_doubts(parts, cut_short)
        report = (await _to_the_end(_revert(parts, cut_short, agreed)))[1]
        return f"Took back an undo that had not finished.\n{report}"
    if not timeline.rewinds:
        raise CommandError(
            "There is nothing to redo. It works until the next prompt. After that, "
            "`generalist checkpoints` has the files that an undo replaced."
        )
    rewind = timeline.rewinds[-1]
    if isinstance(rewind, TakeBack):
        changes = covered([Checkpoint(0, rewind.id, rewind.id)])
    else:
        changes = covered([Checkpoint(rewind.turn, rewind.before, rewind.after)])
    agreed = await _settle_doubts(parts, changes)
    return await _to_the_end(_go_forward(parts, changes, agreed))


async def _go_forward(
    parts: SessionParts, changes: Sequence[Checkpoint], agreed: _Agreement
) -> str:
    report = (await _revert(parts, changes, agreed))[1] if changes else ""
    is_one_file = isinstance(parts.conversation.timeline.rewinds[-1], TakeBack)
    parts.conversation.add(Redo())
    if not is_one_file:
        parts.conversations.announce()
    return f"Redone.\n{report}".strip()


async def _settle_doubts(parts: SessionParts, changes: Sequence[Checkpoint]) -> _Agreement:
    """Show the files that may hold somebody else's work, and return those that may go back."""
    store = parts.checkpoints.store
    can_ask = parts.questions.attended
    to_none = _Agreement((), can_ask)
    if not (store and covered(changes)):
        return to_none
    try:
        plan = await store.plan(covered(changes), can_ask=can_ask)
    except NotStored:
        return to_none  # No file can go back, as the revert will say.
    except StorageError as error:
        raise CommandError(f"Nothing went back. {error} {_CONVERSATION_ALONE}") from None
    if not plan.doubts:
        return to_none
    parts.emit(Notice(f"{_IN_DOUBT}\n{plan.describe_doubts()}", "warning"))
    if not can_ask:
        if plan.certain:
            return to_none
        raise CommandError(f"Nothing went back, as there is nobody to ask. {_CONVERSATION_ALONE}")
    files = names([doubt.path for doubt in plan.doubts], _MOST_NAMES_IN_TITLE)
    reasons = {doubt.reason for doubt in plan.doubts}
    title = f"{reasons.pop() if len(reasons) == 1 else 'In doubt'}: {files}"
    answer = await parts.questions.choose(title, _ANSWERS_TO_DOUBT)
    if answer not in ("leave", "all"):
        raise CommandError("Nothing went back.")
    return _Agreement(plan.doubts, can_ask) if answer == "all" else to_none


async def _revert(
    parts: SessionParts, changes: Sequence[Checkpoint], agreed: _Agreement
) -> tuple[str, str]:
    """Returns the id of the restore, if there was one, and what to tell the user."""
    store = parts.checkpoints.store
    recorded = covered(changes)
    if not store or (changes and not recorded):
        return "", f"{NOT_RECORDED}, so they stay."
    if not recorded:
        return "", no_change(store)
    try:
        done = await store.revert(recorded, agreed.files, can_ask=agreed.could_ask)
    except NotStored as error:
        return "", str(error)
    except StorageError as error:
        raise CommandError(f"{error} {_TRY_AGAIN}") from None
    if done.failed:
        raise CommandError(f"{done.describe()}\n{_TRY_AGAIN}")
    lines = [done.describe()] if done.describe() else []
    if len(recorded) < len(changes):
        lines.append(f"{NOT_RECORDED} in some of those turns, so they stay.")
    report = "\n".join(lines) or "No file had to change."
    return done.id, f"{report}\nNot covered: {store.not_covered}."


async def _to_the_end(work: Coroutine[Any, Any, _T]) -> _T:
    """An interrupt must not part the files from the log."""
    task = asyncio.create_task(work)
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            continue
    return task.result()


def _label(prompt: Message) -> str:
    return one_line(getattr(prompt, "label", "") or prompt.text, 60)


def _as_typed(prompt: Message) -> str:
    if not isinstance(prompt, UserMessage) or prompt.author != "user":
        return ""
    ran = any(attachment.kind == "output" for attachment in prompt.attachments)
    return prompt.text if ran else as_prompt(prompt.text)


COMMANDS = (
    Command(
        "/undo [FILE]",
        "Take back the last turn, or the last change to a file",
        _undo,
        suggest=_changed_names,
    ),
    Command(
        "/undo all FILE",
        "Take back all the agent's changes to a file",
        _undo_all_of_file,
        suggest=_changed_names,
    ),
    Command("/redo", "Take back an undo or a rewind", _redo),
    Command(
        "/rewind [TURN] [WHAT]",
        "Go back to before a turn: files, conversation or both",
        _rewind,
        suggest=_turns,
    ),
)
