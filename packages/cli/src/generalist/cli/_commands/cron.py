"""`generalist cron`: jobs on a schedule."""

from typing import Any, Literal

from generalist.cli._commands.declaring import (
    Group,
    budget_options,
    json_switch,
    option,
    usage_error,
    word,
    words,
    worktree_option,
)
from generalist.cli._commands.jobs import DELIVER_HELP, job_request, opened_jobs
from generalist.cli._config.options import Options, UsageError
from generalist.cli._console.output import complain, print_json, print_rows
from generalist.core._internal import one_line
from generalist.gateway import Schedules

_ID = "a schedule's id, or the start of one"

cli = Group("cron", "Run tasks as jobs, on a schedule.")


@cli.command("add")
@word("when", "SCHEDULE", 'such as "30 9 * * mon-fri"')
@words("prompt", "PROMPT", 'such as "Summarise what was committed yesterday"')
@option("--timezone", "--tz", metavar="ZONE", help="if not this machine's")
@budget_options
@worktree_option
@option("--deliver", default="", metavar="CHANNEL:CHAT", help=DELIVER_HELP)
@json_switch
def add(
    options: Options,
    when: str | None,
    prompt: tuple[str, ...],
    timezone: str | None,
    timeout: float | None,
    deliver: str,
    as_json: bool,
) -> None:
    """Run a task as a job, on a schedule."""
    if when is None or not prompt:
        raise UsageError(
            "Give a schedule and a prompt, each in quotes: "
            'generalist cron add "30 9 * * mon-fri" "the task"'
        )
    with opened_jobs(options) as (setup, jobs):
        schedules = Schedules(jobs)
        request = job_request(" ".join(prompt), options, setup, jobs, timeout, deliver)
        added = schedules.describe(schedules.add(when, timezone, request, setup.location.root))
    if as_json:
        print_json(added)
        return
    times = ", ".join(map(_minute, added["next"]))
    print(f"Schedule {added['id']} runs next at {times} ({added['timezone']}).")
    if not jobs.is_shared:
        complain("After a reboot, schedules go on when you next start generalist.")


@cli.command("list", most_words=0, is_default=True)
@json_switch
def list_schedules(options: Options, as_json: bool) -> None:
    """List the schedules of every project."""
    with opened_jobs(options, wakes_worker=True) as (_, jobs):
        schedules = Schedules(jobs)
        rows = [schedules.describe(schedule) for schedule in schedules.list()]
    if not as_json:
        rows = [_brief(row) for row in rows]
    columns = ("id", "schedule", "timezone", "next", "last", "prompt")
    empty = 'There are no schedules. Add one: generalist cron add @daily "the task"'
    print_rows(rows, *columns, as_json=as_json, empty=empty)


@cli.command("pause")
@word("schedule_id", "ID", _ID)
def pause(options: Options, schedule_id: str | None) -> None:
    """Pause a schedule."""
    _change(options, schedule_id, "pause")


@cli.command("resume")
@word("schedule_id", "ID", _ID)
def resume(options: Options, schedule_id: str | None) -> None:
    """Resume a schedule, from now."""
    _change(options, schedule_id, "resume")


@cli.command("remove")
@word("schedule_id", "ID", _ID)
def remove(options: Options, schedule_id: str | None) -> None:
    """Remove a schedule."""
    _change(options, schedule_id, "remove")


def _change(
    options: Options, schedule_id: str | None, verb: Literal["pause", "resume", "remove"]
) -> None:
    if schedule_id is None:
        raise usage_error(f"generalist cron {verb}", "Give one schedule's id")
    with opened_jobs(options) as (_, jobs):
        schedules = Schedules(jobs)
        schedule = schedules.get(schedule_id)
        actions = {"pause": schedules.pause, "resume": schedules.resume, "remove": schedules.remove}
        actions[verb](schedule)
    print(f"Schedule {schedule.id} is {verb}d.")


def _brief(row: dict[str, Any]) -> dict[str, Any]:
    last = row["last"]
    return row | {
        "next": f"next {_minute(row['next'][0])}" if row["next"] else "paused",
        "last": f"last {last['state']} ({last['job']})" if last else "not yet run",
        "prompt": one_line(row["prompt"] or "", 50),
    }


def _minute(moment: str) -> str:
    """An ISO time as a date, the hour and the minute."""
    return moment[:16].replace("T", " ")
