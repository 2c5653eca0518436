"""`generalist jobs worker`."""

import asyncio
import time
from contextlib import aclosing, suppress

from generalist.cli import _exit
from generalist.cli._arguments import Options, UsageError
from generalist.cli._failure import complain
from generalist.cli._gateway.office import Office, office
from generalist.cli._gateway.opening import Opener
from generalist.cli._gateway.store import jobs_if_any, open_gateway
from generalist.cli._setup.assembly import Setup
from generalist.cli._signals import cancel_on_signals
from generalist.core import GeneralistError
from generalist.gateway import work
from generalist.gateway._internal import JobSettings

_WATCH_SECONDS = 1


def serve(options: Options) -> int:
    with office(options) as here:
        if not options.stop:
            with suppress(asyncio.CancelledError):  # That is how a service is ended.
                asyncio.run(_work(here))
            log("The worker has stopped.")
        elif here.jobs.is_shared:
            raise UsageError("Workers on PostgreSQL are yours to stop: send each one SIGTERM.")
        else:
            print("The worker has stopped." if here.jobs.stop_worker() else "No worker is running.")
    return _exit.DONE


def log(text: str) -> None:
    complain(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}")


async def _work(here: Office) -> None:
    cancel_on_signals()
    options = here.options
    is_capped = options.policy or options.seat
    watching = asyncio.create_task(_watch_senders(here.setup))
    try:
        await work(
            here.jobs,
            Opener(options, unattended=True),
            log=log,
            concurrency=here.config[JobSettings].concurrency,
            ceiling=here.config.unattended_seat.policy if is_capped else "yolo",
            inherited_lock=options.lock,
        )
    finally:
        watching.cancel()
        await asyncio.wait([watching])


async def _watch_senders(setup: Setup) -> None:
    """An allow list can be edited while no gateway is running to stop that sender's jobs."""
    while not (setup.place.profile.folder / "gateway/gateway.sqlite").exists():  # noqa: ASYNC110
        await asyncio.sleep(_WATCH_SECONDS)
    trouble = ""
    async with aclosing(open_gateway(setup)) as gateway:
        while True:
            try:
                await gateway.stop_departed(lambda: jobs_if_any(setup), log)
            except GeneralistError as error:
                if trouble != str(error):
                    trouble = str(error)
                    log(trouble)
            await asyncio.sleep(_WATCH_SECONDS)
