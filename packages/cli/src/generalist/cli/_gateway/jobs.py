"""`generalist jobs`."""

import json
import time

from generalist.cli import _exit
from generalist.cli._arguments import Options
from generalist.cli._failure import complain
from generalist.cli._gateway.office import local_time, office, one_word, print_details
from generalist.cli._listing import print_rows
from generalist.cli._run.task import read_whole_task
from generalist.core import StorageError, sanitise
from generalist.core._internal import one_line
from generalist.gateway import Job, Jobs

_LATEST = 50
_OUTAGE_SECONDS = 60
_POLL_SECONDS = 0.2
_POLLS_BETWEEN_WAKINGS = 25


def submit(options: Options) -> int:
    prompt = read_whole_task(options)
    with office(options) as here:
        job = here.jobs.submit(here.request(prompt))
        if here.jobs.is_shared:
            complain(
                "It is queued on PostgreSQL, for any `generalist jobs worker` that is running."
            )
        if options.wait:
            complain(f"Waiting for job {job.id}. It goes on if you stop waiting.")
            job = _wait(here.jobs, job)
    if options.json:
        print(json.dumps(job.to_json(), indent=2))
    elif not options.wait:
        print(job.id)
    elif job.answer:
        print(sanitise(job.answer))
    if options.wait and job.state != "done":
        complain(job.reason or f"The job was {job.state}.")
    return _status(job) if options.wait else _exit.DONE


def list_jobs(options: Options) -> int:
    with office(options, wakes_worker=True) as here:
        jobs = here.jobs.list(limit=None if options.all else _LATEST)
    rows = [job.to_json() for job in jobs]
    if not options.json:
        for row, job in zip(rows, jobs, strict=True):
            row.update(created=local_time(job.created), prompt=one_line(row["prompt"] or "", 60))
    empty = 'There are no jobs. Queue one: generalist jobs submit "the task"'
    print_rows(options, rows, "id", "state", "created", "prompt", empty=empty)
    return _exit.DONE


def show(options: Options) -> int:
    id = one_word(options, "job's id")
    with office(options, wakes_worker=True) as here:
        job = here.jobs.get(id)
        job = _wait(here.jobs, job) if options.wait else job
    fields = job.to_json()
    if options.json:
        print(json.dumps(fields, indent=2))
    else:
        fields.update(created=local_time(job.created), finished=local_time(job.finished))
        answer = fields.pop("answer")
        onward = ""
        if job.conversation and job.is_finished and job.state != "done":
            onward = f"To go on with it, in its folder: generalist --resume {job.conversation}"
        print_details(fields, answer, onward)
    return _status(job) if options.wait else _exit.DONE


def cancel(options: Options) -> int:
    id = one_word(options, "job's id")
    with office(options) as here:
        job = here.jobs.cancel(id)
    if job.state != "cancelled":
        complain(f"Job {job.id} had already ended: {job.state}.")
        return _exit.FAILED
    print(f"Job {job.id} is cancelled.")
    return _exit.DONE


def _wait(jobs: Jobs, job: Job) -> Job:
    polls = 0
    heard = time.monotonic()
    while not job.is_finished:
        time.sleep(_POLL_SECONDS)
        try:
            job = jobs.get(job.id)
            polls = polls + 1
            heard = time.monotonic()
        except StorageError:
            if time.monotonic() - heard > _OUTAGE_SECONDS:
                raise
        if not (job.is_finished or polls % _POLLS_BETWEEN_WAKINGS):
            jobs.ensure_worker()  # It may have been killed.
    return job


def _status(job: Job) -> int:
    return _exit.BY_OUTCOME.get(job.state, _exit.INTERRUPTED)
