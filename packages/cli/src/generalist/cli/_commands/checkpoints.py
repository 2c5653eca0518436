"""`generalist checkpoints`: this project's checkpoints, from the shell. No model is needed."""

import asyncio
import json
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from generalist.cli._arguments import Options
from generalist.cli._commands.sessions import confirmed
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._wiring.setup import Place
from generalist.core import ConfigError, NotStored, sanitise
from generalist.core._internal import Checkpoint, byte_size, one_line
from generalist.tools import GitCheckpoints


def list_all(options: Options) -> int:
    with _opened(options) as store:
        listing = store.listing()
    if options.json:
        rows = [
            {"id": each.id, "taken": each.taken, "occasions": each.occasions, "paths": each.paths}
            for each in listing
        ]
        print(json.dumps(rows, indent=2))
        return exit_status.DONE
    for each in listing:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(each.taken))
        files = one_line(", ".join(each.paths or ["(the whole project)"]), 60)
        print(each.id[:12], when, ", ".join(each.occasions), files, sep="  ")
    if not listing:
        complain("This project has no checkpoints.")
        return exit_status.DONE
    complain(f"This project has {_amount(len(listing), store)} in {store.folder}.")
    complain("`generalist checkpoints show ID [PATH]` shows one, and `restore` puts files back.")
    if any(each.paths is None for each in listing):
        git = shlex.join(["git", f"--git-dir={store.folder / 'v1'}"])
        complain(f"To print a file from one of the whole project: {git} show ID:files/PATH")
    return exit_status.DONE


def show(options: Options) -> int:
    with _opened(options) as store:
        checkpoint, paths = _named(options)
        if len(paths) > 1:
            raise ConfigError("Give one path at most.")
        if paths:
            store.write_out(checkpoint.before, paths[0], sys.stdout.buffer)
        else:
            print(sanitise(asyncio.run(store.diff([checkpoint], whole=True))), end="")
    return exit_status.DONE


def restore(options: Options) -> int:
    with _opened(options) as store:
        checkpoint, wanted = _named(options)
        paths = _paths_under(wanted, store.paths(checkpoint.before))
        plan = asyncio.run(store.plan([checkpoint], paths))
        if plan.doubts:
            _tell(plan.describe_doubts())
        agrees = plan.doubts and (options.yes or confirmed("Put these back too?"))
        done = asyncio.run(store.revert([checkpoint], plan.doubts if agrees else (), paths))
    _tell(done.describe() or "No file had to change.")
    if done.failed or done.blocked or done.lost:
        return exit_status.FAILED
    return exit_status.STOPPED if done.left else exit_status.DONE


def prune(options: Options) -> int:
    with _opened(options) as store:
        held = _amount(len(store.listing()), store)
        if orphans := store.orphans():
            held += f", and those of projects that are gone ({len(orphans):,})"
        elif not store.size():
            complain("This project has no checkpoints.")
            return exit_status.DONE
        if not (options.yes or confirmed(f"Delete {held}? /undo will not restore their files.")):
            complain("They are kept. To delete them without being asked, add --yes.")
            return exit_status.STOPPED
        asyncio.run(store.clear())
    complain(f"Deleted {held}.")
    return exit_status.DONE


@contextmanager
def _opened(options: Options) -> Iterator[GitCheckpoints]:
    store = Place.find(options, complain).checkpoints()
    try:
        yield store
    finally:
        asyncio.run(store.aclose())


def _named(options: Options) -> tuple[Checkpoint, list[str]]:
    if not options.prompt:
        raise ConfigError("Give the id of a checkpoint. `generalist checkpoints` lists them.")
    id, *paths = options.prompt
    return Checkpoint(0, id, id), [path.removeprefix("./") for path in paths]


def _paths_under(wanted: list[str], changed: list[str]) -> set[str]:
    """The changed paths that are named, or are in a folder that is. No names means all."""
    paths = set() if wanted else set(changed)
    for name in wanted:
        found = {path for path in changed if f"{path}/".startswith(name.rstrip("/") + "/")}
        if not found:
            raise NotStored(f"That checkpoint has no change to {one_line(name, 200)}.")
        paths |= found
    return paths


def _tell(lines: str) -> None:
    print(sanitise(lines), file=sys.stderr)


def _amount(count: int, store: GitCheckpoints) -> str:
    noun = "checkpoint" if count == 1 else "checkpoints"
    return f"{count:,} {noun} ({byte_size(store.size())})"
