"""What the commands for jobs, schedules and the board share."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from generalist.cli._arguments import Options, UsageError
from generalist.cli._config.settings import Config
from generalist.cli._console.output import complain
from generalist.cli._wiring.gateway import check_seat
from generalist.cli._wiring.jobs import for_job, open_jobs
from generalist.cli._wiring.session import Setup, read_setup
from generalist.cli._wiring.setup import Place
from generalist.core import ConfigError, Redactor, sanitise
from generalist.core._internal import one_line
from generalist.gateway import CHANNELS, JobRequest, Jobs
from generalist.gateway._internal import JobSettings


@dataclass(frozen=True)
class Office:
    options: Options
    setup: Setup
    jobs: Jobs

    @property
    def place(self) -> Place:
        return self.setup.place

    @property
    def config(self) -> Config:
        return self.setup.config

    @cached_property
    def redactor(self) -> Redactor:
        return self.place.secrets(self.setup.environment)[0]

    def request(self, prompt: str) -> JobRequest:
        options = self.options
        seat = self.config.unattended_seat
        if options.continue_latest or options.resume is not None or options.shared_scope:
            raise UsageError(
                "A job has a new conversation in its project. "
                "Leave out --continue, --resume and --global."
            )
        if not self.jobs.is_shared:
            asyncio.run(check_seat(self.setup, seat))
        timeout = options.timeout or self.config[JobSettings].timeout
        seat = for_job(seat, self.config, self.setup.environment, self.redactor)
        prompt = self.redactor.mask(prompt)
        return JobRequest(
            prompt, self.place.cwd, seat, timeout=timeout, deliver=self._destination()
        )

    def _destination(self) -> str:
        if not self.options.deliver:
            return ""
        name, _, chat = self.options.deliver.partition(":")
        if (name := name.strip().lower()) not in CHANNELS or not chat.strip():
            raise UsageError("Write --deliver as CHANNEL:CHAT, such as telegram:12345.")
        if name not in self.config.channels and not self.jobs.is_shared:
            raise ConfigError(f"{name} is not set up. Run `generalist channel add {name}`.")
        return f"{name}:{CHANNELS[name].plain_id(chat)}"


@contextmanager
def office(options: Options, *, wakes_worker: bool = False) -> Iterator[Office]:
    setup = read_setup(options, complain)
    with closing(open_jobs(setup.place.profile, setup.config)) as jobs:
        if wakes_worker:
            jobs.resume_work()
        yield Office(options, setup, jobs)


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
