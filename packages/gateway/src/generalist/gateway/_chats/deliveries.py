"""Sending the results of jobs to the chats that they name."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import UTC, datetime

from generalist.core._internal import one_line
from generalist.gateway._chats.backoff import Backoff
from generalist.gateway._chats.post import Post
from generalist.gateway._chats.store import Store
from generalist.gateway._jobs.client import Jobs
from generalist.gateway._jobs.job import Job

_POLL_SECONDS = 1
_OVERLAP_SECONDS = 60  # Workers do not commit their results in the order of their times.
_POLLS_BETWEEN_WAKINGS = 30


async def deliver_results(
    open_jobs: Callable[[], Jobs | None],
    posts: Mapping[str, Post],
    store: Store,
    log: Callable[[str], None],
) -> None:
    """Until cancelled. It also keeps a worker going for any schedule."""
    backoff = Backoff()
    while True:
        try:
            if jobs := await asyncio.to_thread(open_jobs):
                with closing(jobs):
                    await asyncio.to_thread(jobs.resume_work)
                    for _ in range(_POLLS_BETWEEN_WAKINGS):
                        for name, post in posts.items():
                            await _deliver(jobs, name, post, store)
                        await asyncio.sleep(_POLL_SECONDS)
                backoff = Backoff()
            else:
                await asyncio.sleep(_POLL_SECONDS)
        except Exception as error:
            await backoff.after(error, log)


async def _deliver(jobs: Jobs, channel: str, post: Post, store: Store) -> None:
    """Each channel has its own mark, so one that was off gets its results once it is back."""
    mark = f"jobs:{channel}"
    [(latest,)] = await store.run(
        ("SELECT coalesce(max(value), 0) FROM marks WHERE name = ?", mark)
    )
    since = datetime.fromtimestamp(max(latest - _OVERLAP_SECONDS, 0), UTC)
    finished = await asyncio.to_thread(jobs.list, finished_since=since)
    for job in reversed(finished):
        name, _, room = (job.request.deliver if job.request else "").partition(":")
        which = mark, job.id
        known = "SELECT 1 FROM seen WHERE channel = ? AND id = ?"
        if name == channel and not await store.run((known, *which)):
            chat = await post.members.chat_of(room)
            await post.send(chat, _result(job), ("INSERT INTO seen VALUES (?, ?)", *which))
    newest = max((job.finished.timestamp() for job in finished if job.finished), default=0)
    if newest > latest:
        await store.run(("REPLACE INTO marks VALUES (?, ?)", mark, newest))


def _result(job: Job) -> str:
    title = one_line(job.request.prompt if job.request else "", 80)
    heading = f"Job {job.id} ({title}): {job.state.replace('_', ' ')}."
    return "\n\n".join(filter(None, [heading, job.answer, job.reason]))
