"""Commands that show what the agent changed, and take it back."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from generalist.core._errors import CommandError, NotStored, StorageError
from generalist.core._events import Notice
from generalist.core._log.checkpoints import Checkpoints, DoubtfulFile, names
from generalist.core._log.entries import Checkpoint, Redo, Rewind
from generalist.core._messages import Message, UserMessage
from generalist.core._protocol.events import DraftRestored, Option, TextShown
from generalist.core._protocol.lines import as_prompt
from generalist.core._session.commands.command import Command, CommandResult
from generalist.core._session.parts import SessionParts
from generalist.core._text.display import one_line
from generalist.core._text.model_text import in_fence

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
_NOT_RECORDED = "Changes to files could not be recorded"
_TRY_AGAIN = "The conversation has not moved. Put that right, and give the command again."
_CONVERSATION_ALONE = "/rewind can take back the conversation alone."


async def _diff(parts: SessionParts, _: str) -> CommandResult:
    store, changes = _recorded(parts)
    for change in reversed(changes):
        if not change.before:
            raise CommandError(f"{_NOT_RECORDED}, so there is nothing to compare.")
        if text := await store.diff([change]):
            return _shown(parts, "What the agent changed last", text)
    return _no_change(store)


async def _diff_all(parts: SessionParts, _: str) -> CommandResult:
    store, changes = _recorded(parts)
    covered = _covered(changes)
    text = await store.diff(covered) if covered else ""
    if covered != changes:
        text += f"[{_NOT_RECORDED} in some turns.]"
    return _shown(parts, "All that the agent changed", text) if text else _no_change(store)


def _recorded(parts: SessionParts) -> tuple[Checkpoints, list[Checkpoint]]:
    if parts.checkpoints.store is None:
        raise CommandError(f"{_NOT_RECORDED}, so there is nothing to compare.")
    return parts.checkpoints.store, parts.conversation.timeline.changes()


def _covered(changes: Sequence[Checkpoint]) -> list[Checkpoint]:
    return [change for change in changes if change.before]


def _shown(parts: SessionParts, title: str, diff: str) -> TextShown:
    return TextShown(title, in_fence(parts.clean(diff).rstrip("\n"), "diff"), "markdown")


def _no_change(store: Checkpoints) -> str:
    return f"No change by the agent was seen. Not covered: {store.not_covered}."


async def _undo(parts: SessionParts, _: str) -> CommandResult:
    if not (turns := parts.conversation.timeline.turns):
        raise CommandError("There is nothing to undo.")
    return await _go_back(parts, turns[-1], "both")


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
    agreed = [] if what == "conversation" else await _settle_doubts(parts, changes)
    return await _to_the_end(_rewind_to(parts, turn, what, agreed))


async def _rewind_to(
    parts: SessionParts, turn: int, what: str, agreed: Sequence[DoubtfulFile]
) -> str:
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
    in_effect = _covered(timeline.changes())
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
    changes = _covered([Checkpoint(rewind.turn, rewind.before, rewind.after)])
    agreed = await _settle_doubts(parts, changes)
    return await _to_the_end(_go_forward(parts, changes, agreed))


async def _go_forward(
    parts: SessionParts, changes: Sequence[Checkpoint], agreed: Sequence[DoubtfulFile]
) -> str:
    report = (await _revert(parts, changes, agreed))[1] if changes else ""
    parts.conversation.add(Redo())
    parts.conversations.announce()
    return f"Redone.\n{report}".strip()


async def _settle_doubts(
    parts: SessionParts, changes: Sequence[Checkpoint]
) -> Sequence[DoubtfulFile]:
    """Show the files that may hold somebody else's work, and return those that may go back."""
    store = parts.checkpoints.store
    if not (store and _covered(changes)):
        return ()
    try:
        plan = await store.plan(_covered(changes))
    except NotStored:
        return ()  # No file can go back, as the revert will say.
    except StorageError as error:
        raise CommandError(f"Nothing went back. {error} {_CONVERSATION_ALONE}") from None
    if not plan.doubts:
        return ()
    parts.emit(Notice(f"{_IN_DOUBT}\n{plan.describe_doubts()}", "warning"))
    if not parts.questions.attended:
        if plan.certain:
            return ()
        raise CommandError(f"Nothing went back, as there is nobody to ask. {_CONVERSATION_ALONE}")
    files = names([doubt.path for doubt in plan.doubts], _MOST_NAMES_IN_TITLE)
    reasons = {doubt.reason for doubt in plan.doubts}
    title = f"{reasons.pop() if len(reasons) == 1 else 'In doubt'}: {files}"
    answer = await parts.questions.choose(title, _ANSWERS_TO_DOUBT)
    if answer not in ("leave", "all"):
        raise CommandError("Nothing went back.")
    return plan.doubts if answer == "all" else ()


async def _revert(
    parts: SessionParts, changes: Sequence[Checkpoint], agreed: Sequence[DoubtfulFile]
) -> tuple[str, str]:
    """Returns the id of the restore, if there was one, and what to tell the user."""
    store = parts.checkpoints.store
    covered = _covered(changes)
    if not store or (changes and not covered):
        return "", f"{_NOT_RECORDED}, so they stay."
    if not covered:
        return "", _no_change(store)
    try:
        done = await store.revert(covered, agreed)
    except NotStored as error:
        return "", str(error)
    except StorageError as error:
        raise CommandError(f"{error} {_TRY_AGAIN}") from None
    if done.failed:
        raise CommandError(f"{done.describe()}\n{_TRY_AGAIN}")
    lines = [done.describe()] if done.describe() else []
    if len(covered) < len(changes):
        lines.append(f"{_NOT_RECORDED} in some of those turns, so they stay.")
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
