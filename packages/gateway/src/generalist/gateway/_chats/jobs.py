"""Jobs and chats: sending results to the chats that they name, and stopping a sender's jobs."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from datetime import UTC, datetime

from generalist.core._internal import one_line
from generalist.gateway._chats.outbox import ChatOutbox
from generalist.gateway._chats.retries import Backoff
from generalist.gateway._chats.store import ChatStore
from generalist.gateway._jobs.client import Jobs
from generalist.gateway._jobs.job import Job, JobRequest
from generalist.gateway._jobs.schedules import Schedules
from generalist.gateway._jobs.tools import is_made_by_a_tool

_POLL_SECONDS = 1
_OVERLAP_SECONDS = 60  # Workers do not commit their results in the order of their times.
_POLLS_BETWEEN_WORKER_CHECKS = 30
# Each halted participant's row, room and id, and whether nobody else is left in that room.
_HALTED = """
SELECT rowid, channel || ':' || room, sender, NOT EXISTS (
    SELECT 1 FROM participants AS other WHERE state = 'active'
    AND other.channel = gone.channel AND other.room = gone.room AND other.sender != gone.sender
) FROM participants AS gone WHERE state = 'halted'
"""


async def deliver_results(
    open_jobs: Callable[[], Jobs | None],
    outboxes: Mapping[str, ChatOutbox],
    store: ChatStore,
    log: Callable[[str], None],
) -> None:
    """Send each finished job's result once, until cancelled. It also restarts a lost worker."""
    backoff = Backoff()
    while True:
        try:
            if jobs := await asyncio.to_thread(open_jobs):
                with closing(jobs):
                    await asyncio.to_thread(jobs.resume_work)
                    for _ in range(_POLLS_BETWEEN_WORKER_CHECKS):
                        for name, outbox in outboxes.items():
                            await _deliver(jobs, name, outbox, store)
                        await asyncio.sleep(_POLL_SECONDS)
                backoff = Backoff()
            else:
                await asyncio.sleep(_POLL_SECONDS)
        except Exception as error:
            await backoff.after(error, log)


async def _deliver(jobs: Jobs, channel: str, outbox: ChatOutbox, store: ChatStore) -> None:
    """Send the results that are new to one channel.

    Each channel stores the time of its latest, so one that was off catches up once it is back.
    """
    mark = f"jobs:{channel}"
    [(latest,)] = await store.run(
        ("SELECT coalesce(max(value), 0) FROM marks WHERE name = ?", mark)
    )
    since = datetime.fromtimestamp(max(latest - _OVERLAP_SECONDS, 0), UTC)
    finished = await asyncio.to_thread(jobs.list, finished_since=since)
    for job in reversed(finished):
        if job.request is None:
            continue
        name, _, room = job.request.deliver.partition(":")
        which = mark, job.id
        known = "SELECT 1 FROM seen WHERE channel = ? AND id = ?"
        if name == channel and not await store.run((known, *which)):
            chat = await outbox.senders.chat_of(room)
            await outbox.send(chat, _result(job), ("INSERT INTO seen VALUES (?, ?)", *which))
    newest = max((job.finished.timestamp() for job in finished if job.finished), default=0)
    if newest > latest:
        await store.run(("REPLACE INTO marks VALUES (?, ?)", mark, newest))


def _result(job: Job) -> str:
    title = one_line(job.request.prompt if job.request else "", 80)
    heading = f"Job {job.id} ({title}): {job.state.replace('_', ' ')}."
    return "\n\n".join(filter(None, [heading, job.answer, job.reason]))


async def stop_jobs(
    store: ChatStore, open_jobs: Callable[[], Jobs | None], log: Callable[[str], None]
) -> None:
    """Cancel the jobs, and pause the schedules, of senders who have been removed or moved.

    A halted room can make no more jobs, so once is enough. Any process may do this.
    """
    for number, room, sender, was_alone in await store.run((_HALTED,)):
        stopping = _stop(open_jobs, room, None if was_alone else sender)
        for line in await asyncio.to_thread(list, stopping):
            log(line)
        await store.run(("UPDATE participants SET state = 'ended' WHERE rowid = ?", number))


def _stop(open_jobs: Callable[[], Jobs | None], room: str, sender: str | None) -> Iterator[str]:
    """Stop what `sender` made in the room, or with `None` what anybody did, and tell of each."""

    def is_theirs(request: JobRequest | None) -> bool:
        if request is None or request.deliver != room:
            return False
        return is_made_by_a_tool(request) and sender in (None, request.sender)

    jobs = open_jobs()
    if jobs is None:
        return
    with closing(jobs):
        schedules = Schedules(jobs)
        for schedule in schedules.list():
            if is_theirs(schedule.request) and not schedule.is_paused:
                schedules.pause(schedule)
                yield f"Schedule {schedule.id}, made in {room}, is paused."
        for job in jobs.list(unfinished=True):
            if is_theirs(job.request):
                jobs.cancel(job.id)
                yield f"Job {job.id}, made in {room}, is cancelled."
