"""`generalist jobs worker`."""

import asyncio
import time
from contextlib import suppress

from generalist.cli import _exit
from generalist.cli._arguments import Options, UsageError
from generalist.cli._failure import complain
from generalist.cli._gateway.office import Office, office
from generalist.cli._gateway.opening import Opener
from generalist.cli._signals import cancel_on_signals
from generalist.gateway import JobSettings, work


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
    await work(
        here.jobs,
        Opener(options),
        log=log,
        concurrency=here.config[JobSettings].concurrency,
        ceiling=here.config.unattended_seat.policy if is_capped else "yolo",
        inherited_lock=options.lock,
    )
