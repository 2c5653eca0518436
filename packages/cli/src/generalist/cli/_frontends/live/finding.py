"""Which live session, if any, a command line means."""

from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from generalist.cli._config.options import Options
from generalist.cli._config.profile import Profile
from generalist.core import NotStored
from generalist.host.git_folders import find_worktree
from generalist.host.live_sessions import LiveSession, LiveSessions

if TYPE_CHECKING:
    from generalist.archive._internal import Ending

LATEST = "autosave"


def live_sessions() -> LiveSessions:
    return LiveSessions(Profile.find().live_sessions)


async def session_to_attach(options: Options, reference: str) -> LiveSession | None:
    """The one that `attach` names, in any project, or else this project's latest.

    If the project has none, it is the latest in a worktree that was made from the project.
    Raises `NotStored` if the reference fits several.
    """
    if reference:
        return live_sessions().match(reference) or await session_with(options, reference)
    # One with no conversation yet is still starting, and nothing says which project it is for.
    started = [each for each in live_sessions().all() if each.record.conversation]
    root = _project_root()
    if root is None:
        return None
    here = [each for each in started if each.record.folder == str(root)]
    return next(iter(here or [each for each in started if _is_in_worktree_of(root, each)]), None)


def _is_in_worktree_of(checkout: Path, live: LiveSession) -> bool:
    from generalist.host.worktrees import find_own_worktree

    worktree = find_own_worktree(Path(live.record.folder))
    return worktree is not None and worktree.checkout == checkout


async def session_with(options: Options, reference: str) -> LiveSession | None:
    """The one that is on the conversation which `--resume` would open for this reference."""
    by_conversation = {each.record.conversation: each for each in live_sessions().all()}
    if reference in by_conversation:
        return by_conversation[reference]
    folders = {Path(each.record.folder) for each in by_conversation.values()}
    if not (_project_root() in folders or (folders and options.shared_scope)):
        return None
    # This is slow to import, and a start with no live session here does not need it.
    from generalist.cli._wiring.setup import ProjectLocation

    async with aclosing(ProjectLocation.find(options, lambda message: None).archive) as archive:
        try:
            stored = await archive.find(reference)
        except NotStored:
            return None
    return by_conversation.get(stored.id)


def stored_ending(options: Options) -> "Ending | None":
    """The last messages of the long conversation that these options resume. It blocks."""
    from generalist.archive import Scope
    from generalist.archive._internal import ending_of

    profile = Profile.find()
    root = _project_root()
    # A chat sender's folder, which is inside the profile, finds its project by another rule.
    if root is None or Path.cwd().is_relative_to(profile.folder.resolve()):
        return None
    history = profile.folder / "history"
    scope = Scope.shared() if options.shared_scope else Scope.project(root, history)
    return ending_of(history, scope, options.resume or LATEST)


def resuming(options: Options, reference: str) -> Options:
    return replace(options, continue_latest=False, resume=reference or LATEST)


def _project_root() -> Path | None:
    try:
        cwd = Path.cwd()
    except OSError:  # Opening a session explains that the directory has gone.
        return None
    return find_worktree(cwd) or cwd
