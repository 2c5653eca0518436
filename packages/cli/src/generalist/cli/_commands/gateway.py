"""`generalist gateway start`."""

import asyncio
import logging
import resource
from contextlib import aclosing, suppress
from copy import copy

from generalist.cli._arguments import Options, UsageError
from generalist.cli._commands.jobs import log
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._console.process import cancel_on_signals
from generalist.cli._wiring.gateway import Opener, check_seat, jobs_if_any, open_gateway
from generalist.cli._wiring.session import Setup, read_setup
from generalist.core import ConfigError
from generalist.gateway import CHANNELS, GatewaySettings, SessionSettings

_OPEN_FILES = 10_240  # Each open chat has a journal, and each kernel a dozen sockets.


def serve(options: Options) -> int:
    if options.continue_latest or options.resume is not None or options.shared_scope:
        raise UsageError(
            "Each chat has its own conversations. Leave out --continue, --resume and --global."
        )
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)  # a traceback for each bad request
    with suppress(asyncio.CancelledError):  # That is how a service is ended.
        asyncio.run(_serve(options))
    log("The gateway has stopped.")
    return exit_status.DONE


async def _serve(options: Options) -> None:
    cancel_on_signals()
    setup = read_setup(options, complain)
    setup.environment.export_network_settings()
    seats = await _seats(options, setup)
    async with aclosing(open_gateway(setup)) as gateway:
        await gateway.serve(
            Opener(options),
            setup.place.cwd,
            seats,
            log=log,
            limits=setup.config[GatewaySettings],
            open_jobs=lambda: jobs_if_any(setup),
            hidden=[setup.place.root, setup.place.profile.copies],
        )


async def _seats(options: Options, setup: Setup) -> dict[str, SessionSettings]:
    """Those of the channels that can start. One that cannot does not hold up the others."""
    if not setup.config.channels:
        raise ConfigError("There is no channel. Set one up with `generalist channel add NAME`.")
    seats = {}
    problems = []
    for name, settings in setup.config.channels.items():
        try:
            if problem := CHANNELS[name].problem(settings, setup.environment.merged):
                raise ConfigError(problem)
            seated = copy(options)
            seated.seat = settings.seat or options.seat
            own = read_setup(seated, lambda warning: None)
            await check_seat(own, seat := own.config.unattended_seat)
            seats[name] = seat
        except ConfigError as error:
            problems.append(f"{name} cannot start. {error}")
    if not seats:
        raise ConfigError(" ".join(problems))
    for problem in problems:
        log(problem)
    return seats
