"""`generalist sessions`: stored conversations and live sessions. Only `resume` needs a model."""

import asyncio
import dataclasses
import json
import shlex
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path

from generalist.archive import Memory, Scope
from generalist.cli._commands.chat import converse
from generalist.cli._commands.declaring import Group, json_switch, phrase, switch, yes_switch
from generalist.cli._config.options import Options, UsageError
from generalist.cli._config.profile import Environment, Profile
from generalist.cli._console import exit_status
from generalist.cli._console.asking import confirmed
from generalist.cli._console.output import complain, print_table
from generalist.cli._frontends.live.flags import flags_of
from generalist.cli._wiring.live_sessions import live_table
from generalist.cli._wiring.setup import ProjectLocation
from generalist.core import Conversation
from generalist.core._internal import (
    Stored,
    as_document,
    conversation_table,
    delete_conversation,
)
from generalist.host.live_sessions import LiveSession, LiveSessions
from generalist.inference_mlx._internal import SavedCheckpoints
from generalist.tools import SeenFiles, Shaping
from generalist.tools._internal import SavedFigures, SavedOutputs

_ID = "an id, the start of one, or a save's name"
_LATEST = "autosave"

cli = Group("sessions", "List, resume, export and delete conversations, and stop live ones.")


@cli.command("list")
@switch("--interrupted", help="only those that ended abruptly")
@switch("--live", help="only the live sessions, of all projects")
@json_switch
def list_sessions(options: Options, interrupted: bool, live: bool, as_json: bool) -> None:
    """List the conversations and saves of this scope, and every live session."""
    if live and interrupted:
        raise UsageError("A live session has not ended, so give only --live or only --interrupted.")
    sessions = [] if interrupted else LiveSessions(Profile.find().live_sessions).all()
    if live and as_json:
        print(json.dumps([_as_json(session) for session in sessions]))
    elif live:
        print_table(live_table(sessions), heading=True, empty="No session is live.")
    else:
        _list_stored(options, sessions, interrupted=interrupted, as_json=as_json)


def _list_stored(
    options: Options, sessions: Sequence[LiveSession], *, interrupted: bool, as_json: bool
) -> None:
    listing = asyncio.run(_listing(options))
    if interrupted:
        listing = [stored for stored in listing if stored.interrupted]
    if as_json:
        by_id = {session.record.conversation: _as_json(session) for session in sessions}
        rows = [dataclasses.asdict(each) | {"session": by_id.get(each.id)} for each in listing]
        print(json.dumps(rows))
        return
    what = "interrupted conversation" if interrupted else "conversation"
    empty = f"No {what} is stored in this scope."
    print_table(conversation_table("", listing), heading=True, empty=empty)
    if sessions:
        # These come last, where a long history cannot push them off the screen.
        gap = "\n" if listing else ""
        print(f"{gap}Live in all projects (`generalist attach ID` shows one):")
        print_table(live_table(sessions), heading=True)


def _as_json(session: LiveSession) -> dict[str, object]:
    record = session.record
    return {
        "id": session.shown_id,
        "state": "unknown" if session.problem else record.state,
        "terminals": record.terminals,
        "folder": record.folder,
        "name": record.name,
        "updated": session.changed,
        "problem": session.problem,
    }


@cli.command("stop")
@phrase("reference", "ID", "a live session's id, the start of one, or its name")
def stop(options: Options, reference: str) -> None:
    """End a live session and all that it started. Its conversation is kept."""
    from generalist.host.processes.stopping import stop_session  # psutil is slow to import.

    if not reference:
        raise UsageError("Give the id to stop. `generalist sessions list` shows the live sessions.")
    session = LiveSessions(Profile.find().live_sessions).find(reference)
    has_closed = stop_session(session)
    how = "" if has_closed else " It did not close by itself, and was killed."
    complain(f"Stopped {session.shown_id}.{how}")
    record = session.record
    if "worktree" in flags_of(session):
        from generalist.cli._frontends.worktrees.ending import end_worktree_at

        end_worktree_at(Path(record.folder), "generalist", may_ask=False)
    elif record.conversation and record.folder:
        scope = ["--global"] if record.scope == Scope.shared().id else []
        command = ["generalist", "-C", record.folder, *scope, "--resume", record.conversation]
        complain(f"To go on: {shlex.join(command)}")


@cli.command("resume")
@phrase("reference", "[ID]", _ID)
@switch("--last", help="prefer the latest that was interrupted")
def resume(options: Options, reference: str, last: bool) -> int:
    """Go on with a conversation: the latest, unless one is named."""
    reference = reference or options.resume or ""
    if last and not reference:
        listing = asyncio.run(_listing(options))
        interrupted = (each.id for each in listing if each.interrupted and not each.unattended)
        reference = next(interrupted, "")
    return converse(dataclasses.replace(options, resume=reference or _LATEST))


@cli.command("export")
@phrase("reference", "[ID]", _ID)
def export(options: Options, reference: str) -> None:
    """Print a conversation as Markdown: the latest, unless one is named."""

    async def read() -> Conversation:
        async with aclosing(ProjectLocation.find(options, complain).archive) as archive:
            return Conversation(await archive.read(reference or options.resume or _LATEST))

    print(as_document(asyncio.run(read()), "markdown", with_tools=True), end="")


@cli.command("delete")
@phrase("reference", "ID", _ID)
@yes_switch
def delete(options: Options, reference: str, yes: bool) -> int:
    """Delete a conversation or a save, after asking."""
    reference = reference or options.resume or ""
    if reference.lower() in ("", _LATEST):
        raise UsageError("Give the id or name to delete. `generalist sessions list` shows them.")
    return asyncio.run(_delete(ProjectLocation.find(options, complain), reference, yes))


async def _listing(options: Options) -> Sequence[Stored]:
    async with aclosing(ProjectLocation.find(options, complain).archive) as archive:
        return await archive.listing()


async def _delete(location: ProjectLocation, reference: str, yes: bool) -> int:
    async with aclosing(location.archive) as archive:
        stored = await archive.find(reference)
        if not (yes or confirmed(f"Delete {stored.id} ({stored.title})?")):
            complain(f"{stored.id} is kept. To delete it without being asked, add --yes.")
            return exit_status.STOPPED
        surroundings = location.surroundings(Environment({}, {}))
        seen = SeenFiles(surroundings.cwd, surroundings.scope / "seen")
        async with aclosing(Memory(location.profile.folder, location.scope)) as memory:
            # These are the extensions that keep something for each conversation.
            checkpoints = SavedCheckpoints(location.profile.prefixes)
            extensions = [memory, SavedOutputs(), checkpoints, Shaping(surroundings), seen]
            extensions.append(SavedFigures(location.profile.figures))
            async with aclosing(location.checkpoints()) as for_undo:
                complain(await delete_conversation(archive, stored, extensions, for_undo))
    return exit_status.DONE
