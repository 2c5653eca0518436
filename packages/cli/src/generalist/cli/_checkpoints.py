"""`generalist checkpoints`: this project's snapshots, from the shell. No model is needed."""

import asyncio
import json
import shlex
import time

from generalist.cli import _exit
from generalist.cli._arguments import Options
from generalist.cli._failure import complain
from generalist.cli._sessions import confirmed
from generalist.cli._setup.place import Place
from generalist.core import byte_size


def manage(options: Options) -> int:
    store = Place.find(options, complain).checkpoints()
    listing, size = store.listing(), store.size()
    held = f"{len(listing):,} snapshot{'s' * (len(listing) != 1)} ({byte_size(size)})"
    if options.command == "checkpoints prune" and size:
        if not (options.yes or confirmed(f"Delete {held}? /undo will not restore their files.")):
            complain("They are kept. To delete them without being asked, add --yes.")
            return _exit.STOPPED
        asyncio.run(store.clear())
        complain(f"Deleted {held}.")
    elif options.json:
        rows = [{"id": id, "taken": at, "occasions": store.occasions(id)} for id, at in listing]
        print(json.dumps(rows, indent=2))
    elif listing:
        for id, taken in listing:
            when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(taken))
            print(id[:12], when, ", ".join(store.occasions(id)), sep="  ")
        git = shlex.join(["git", f"--git-dir={store.folder}"])
        complain(f"This project has {held} in {store.folder}.")
        complain(f"To list the files of one: {git} ls-tree -r --name-only ID:files")
        complain(f"To print a file: {git} show ID:files/PATH")
        complain("`generalist checkpoints prune` deletes them all.")
    else:
        complain("This project has no snapshots.")
    return _exit.DONE
