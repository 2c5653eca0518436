"""Schedules. DBOS stores them and wakes a worker when one is due. Each run is an ordinary job."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from generalist.core import ConfigError, NotStored, StorageError
from generalist.core._internal import one_line, record
from generalist.gateway._jobs.client import SCHEDULE_WORKFLOW, Jobs
from generalist.gateway._jobs.job import Job, JobRequest

if TYPE_CHECKING:
    from dbos import WorkflowSchedule

    from generalist.gateway._jobs.timetable import Timetable

_VERSION = 1
_UPCOMING = 3


@record
class Schedule:
    """A schedule, as it stood when it was read."""

    id: str
    timetable: "Timetable"
    project: str
    request: JobRequest | None
    """`None` if this release cannot read it."""
    is_paused: bool
    since: datetime
    """When it was added or resumed. Nothing before then counts as missed."""
    fired: datetime | None = None
    """When DBOS last woke a worker for it."""

    def readable_request(self) -> JobRequest:
        """Raises `StorageError` if this release cannot read it."""
        if self.request is None:
            raise StorageError(f"A newer generalist stored schedule {self.id}. Upgrade to use it.")
        return self.request


class Schedules:
    """The schedules in a job store. Every method blocks.

    With `only`, it sees just those of that project. With `chat`, as CHANNEL:ID, it sees just those
    whose results go to that chat.
    """

    def __init__(self, jobs: Jobs, only: Path | None = None, chat: str = "") -> None:
        self._jobs = jobs
        self._only = only
        self._chat = chat

    def add(self, when: str, zone: str | None, request: JobRequest, project: Path) -> Schedule:
        """`when` is a cron expression. With no `zone`, this machine's. Raises `ConfigError`."""
        from generalist.gateway._jobs.timetable import Timetable

        id = os.urandom(3).hex()
        timetable = Timetable.read(when, zone)
        if not request.prompt.strip():
            raise ConfigError("A schedule needs a prompt. Say what is to be done each time.")
        request = replace(request, origin=f"cron:{id}")
        schedule = Schedule(id, timetable, str(project), request, False, self._jobs.clock())
        with self._jobs.explained():
            self._jobs.dbos.create_schedule(**_stored(schedule))
        self._jobs.ensure_worker()
        return schedule

    def list(self) -> Sequence[Schedule]:
        with self._jobs.explained():
            rows = self._jobs.dbos.list_schedules(workflow_name=SCHEDULE_WORKFLOW)
        found = sorted(map(_read, rows), key=lambda each: each.since)
        if self._chat:
            found = [each for each in found if each.request and each.request.deliver == self._chat]
        if self._only:
            found = [each for each in found if each.project == str(self._only)]
        return found

    def get(self, id: str) -> Schedule:
        """By its id or the start of one. Raises `NotStored`."""
        wanted = id.strip().lower()
        found = [each for each in self.list() if wanted and each.id.startswith(wanted)]
        if len(found) > 1:
            raise ConfigError(f"Several schedules' ids start with {wanted!r}. Give more of it.")
        if not found:
            raise NotStored(f"There is no schedule {one_line(id, 60)!r}. List them for their ids.")
        return found[0]

    def pause(self, schedule: Schedule) -> Schedule:
        with self._jobs.explained():
            self._jobs.dbos.pause_schedule(schedule.id)
        return replace(schedule, is_paused=True)

    def resume(self, schedule: Schedule) -> Schedule:
        if schedule.is_paused:
            schedule = replace(schedule, is_paused=False, since=self._jobs.clock())
            with self._jobs.explained():
                self._jobs.dbos.apply_schedules([_stored(schedule)])
                self._jobs.dbos.resume_schedule(schedule.id)
        self._jobs.ensure_worker()
        return schedule

    def remove(self, schedule: Schedule) -> None:
        with self._jobs.explained():
            self._jobs.dbos.delete_schedule(schedule.id)

    def run_due(self, schedule: Schedule, after: datetime, now: datetime) -> Job | None:
        """Queue one job for all that fell due between the two, unless the last is unfinished.

        Any number of workers may do this, any number of times. The job's id is made from the time
        that it was due, so it is queued only once.
        """
        due = schedule.timetable.latest(max(after, schedule.since), now)
        if schedule.is_paused or due is None:
            return None
        id = f"{schedule.id}-{due:%y%m%d%H%M}"
        request = schedule.readable_request()
        return self._jobs.submit(request, id=id, exclusive=f"cron:{schedule.id}")

    def describe(self, schedule: Schedule) -> dict[str, Any]:
        """Plain values, with times in the schedule's own zone."""
        timetable = schedule.timetable
        request = schedule.request
        last = self._last(schedule)
        upcoming = () if schedule.is_paused else timetable.after(self._jobs.clock())

        def local(moment: datetime) -> str:
            return moment.astimezone(ZoneInfo(timetable.zone)).isoformat(timespec="seconds")

        return {
            "id": schedule.id,
            "schedule": timetable.expression,
            "timezone": timetable.zone,
            "paused": schedule.is_paused,
            "prompt": request and request.prompt,
            "folder": request and str(request.folder),
            "worktree": request and request.worktree,
            "policy": request and request.settings.policy,
            "next": [local(moment) for moment in islice(upcoming, _UPCOMING)],
            "last": last and {"job": last.id, "state": last.state, "time": local(last.created)},
        }

    def _last(self, schedule: Schedule) -> Job | None:
        with self._jobs.explained():
            rows = self._jobs.dbos.list_workflows(
                workflow_id_prefix=f"{schedule.id}-", sort_desc=True, limit=1
            )
        jobs = self._jobs.list(ids=[row.workflow_id for row in rows])
        return jobs[0] if jobs else None


def _stored(schedule: Schedule) -> Any:
    context = {
        "version": _VERSION,
        "id": schedule.id,
        "project": schedule.project,
        "since": schedule.since.isoformat(),
        "request": schedule.readable_request().to_json(),
    }
    return {
        "schedule_name": schedule.id,
        "workflow_name": SCHEDULE_WORKFLOW,
        "schedule": schedule.timetable.expression,
        "cron_timezone": schedule.timetable.zone,
        "context": json.dumps(context),  # ASCII, so that any database takes any folder's name
    }


def _read(row: "WorkflowSchedule") -> Schedule:
    from generalist.gateway._jobs.timetable import Timetable

    project = ""
    request = None
    since = datetime.now(UTC)
    try:
        context = json.loads(row["context"])
        project = context["project"]
        if context["version"] <= _VERSION:
            since = datetime.fromisoformat(context["since"])
            request = JobRequest.from_json(context["request"])
    except (StorageError, ValueError, TypeError, KeyError):
        request = None  # It can still be listed, paused and removed.
    fired = row["last_fired_at"]
    return Schedule(
        row["schedule_name"],
        Timetable(row["schedule"], row["cron_timezone"] or "UTC"),
        project,
        request,
        row["status"] != "ACTIVE",
        since,
        datetime.fromisoformat(fired) if fired else None,
    )
