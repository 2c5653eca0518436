"""Stopping the jobs and schedules of a sender who has been removed or moved."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import closing

from generalist.gateway._chats.store import Store
from generalist.gateway._jobs.client import Jobs
from generalist.gateway._jobs.job import JobRequest
from generalist.gateway._planning.schedules import Schedules
from generalist.gateway._planning.tools import is_made_by_a_tool

_HALTED = """
SELECT rowid, channel || ':' || room, sender, NOT EXISTS (
    SELECT 1 FROM participants AS other WHERE state = 'active'
    AND other.channel = gone.channel AND other.room = gone.room AND other.sender != gone.sender
) FROM participants AS gone WHERE state = 'halted'
"""


async def stop_jobs(
    store: Store, open_jobs: Callable[[], Jobs | None], log: Callable[[str], None]
) -> None:
    """A halted room can make no more jobs, so once is enough. Any process may do this."""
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

    if not (jobs := open_jobs()):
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
