"""What the commands for jobs, schedules and the board share."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime

from generalist.cli._arguments import Options, UsageError
from generalist.cli._failure import complain
from generalist.cli._setup.assembly import read_setup
from generalist.cli._setup.config import Config
from generalist.cli._setup.job_store import open_jobs
from generalist.cli._setup.place import Place
from generalist.core import ConfigError, one_line, sanitise
from generalist.gateway import JobRequest, Jobs, JobSettings, resume_work


@dataclass(frozen=True)
class Office:
    options: Options
    place: Place
    config: Config
    jobs: Jobs

    def request(self, prompt: str) -> JobRequest:
        options, seat = self.options, self.config.unattended_seat
        if options.continue_latest or options.resume is not None or options.shared_scope:
            raise UsageError(
                "A job has a new conversation in its project. "
                "Leave out --continue, --resume and --global."
            )
        is_fenced_here = seat.policy in ("scoped", "lockdown") and not self.jobs.is_shared
        if is_fenced_here and (problem := asyncio.run(self._sandbox_problem())):
            raise ConfigError(f"A job runs in the sandbox, unless --policy says not to. {problem}")
        timeout = options.timeout or self.config[JobSettings].timeout
        return JobRequest(prompt, self.place.cwd, seat, timeout=timeout)

    async def _sandbox_problem(self) -> str:
        sandbox = self.place.sandbox(())
        try:
            return await sandbox.problem()
        finally:
            await sandbox.aclose()


@contextmanager
def office(options: Options, *, wakes_worker: bool = False) -> Iterator[Office]:
    place, _, config = read_setup(options, complain)
    with closing(open_jobs(place.profile, config)) as jobs:
        if wakes_worker:
            resume_work(jobs)
        yield Office(options, place, config, jobs)


def one_word(options: Options, what: str) -> str:
    if len(options.prompt) != 1:
        raise UsageError(f"Give one {what}. See `generalist {options.command} --help`.")
    return options.prompt[0]


def local_time(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else ""


def print_details(fields: Mapping[str, object], *texts: str) -> None:
    """Those of the fields that have a value, and then each text as a paragraph."""
    width = max(map(len, fields))
    for name, value in fields.items():
        if value:
            print(f"{name:{width}}  {one_line(str(value), 2_000)}")
    for text in filter(None, texts):
        print(f"\n{sanitise(text)}")
