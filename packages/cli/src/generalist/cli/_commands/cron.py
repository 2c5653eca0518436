"""`generalist cron`."""

import json
from typing import Any

from generalist.cli._arguments import Options, UsageError
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.job_queue import office, one_word
from generalist.core._internal import one_line
from generalist.gateway import Schedules


def add(options: Options) -> int:
    if len(options.prompt) < 2:
        raise UsageError(
            "Give a schedule and a prompt, each in quotes: "
            'generalist cron add "30 9 * * mon-fri" "the task"'
        )
    when, *words = options.prompt
    with office(options) as here:
        schedules = Schedules(here.jobs)
        request = here.request(" ".join(words))
        added = schedules.describe(schedules.add(when, options.timezone, request, here.place.root))
    if options.json:
        print(json.dumps(added, indent=2))
    else:
        times = ", ".join(map(_minute, added["next"]))
        print(f"Schedule {added['id']} runs next at {times} ({added['timezone']}).")
        if not here.jobs.is_shared:
            complain("After a reboot, schedules wait until `generalist cron` starts their worker.")
    return exit_status.DONE


def list_schedules(options: Options) -> int:
    with office(options, wakes_worker=True) as here:
        schedules = Schedules(here.jobs)
        rows = list(map(schedules.describe, schedules.list()))
    columns = "id", "schedule", "timezone", "next", "last", "prompt"
    empty = 'There are no schedules. Add one: generalist cron add @daily "the task"'
    print_rows(options, rows if options.json else list(map(_brief, rows)), *columns, empty=empty)
    return exit_status.DONE


def change(options: Options) -> int:
    id = one_word(options, "schedule's id")
    verb = str(options.command).split()[-1]
    with office(options) as here:
        schedules = Schedules(here.jobs)
        schedule = schedules.get(id)
        getattr(schedules, verb)(schedule)
    print(f"Schedule {schedule.id} is {verb}d.")
    return exit_status.DONE


def _brief(row: dict[str, Any]) -> dict[str, Any]:
    last = row["last"]
    return row | {
        "next": f"next {_minute(row['next'][0])}" if row["next"] else "paused",
        "last": f"last {last['state']} ({last['job']})" if last else "not yet run",
        "prompt": one_line(row["prompt"] or "", 50),
    }


def _minute(moment: str) -> str:
    return moment[:16].replace("T", " ")
