"""`generalist gateway`: answering on the chat channels."""

import asyncio
import logging
import resource
from contextlib import aclosing, suppress
from dataclasses import replace

from generalist.cli._commands.declaring import Group
from generalist.cli._config.options import Options, UsageError
from generalist.cli._config.settings import ignore_warning
from generalist.cli._console.output import complain, log
from generalist.cli._console.process import cancel_on_signals
from generalist.cli._wiring.gateway import SessionOpener, check_can_start, jobs_if_any, open_gateway
from generalist.cli._wiring.setup import Setup, read_setup
from generalist.core import ConfigError
from generalist.gateway import CHANNELS, GatewaySettings, SessionSettings

_OPEN_FILES = 10_240  # Each open chat has a journal, and each kernel a dozen sockets.

cli = Group("gateway", "Answer on the chat channels.")


@cli.command("start", most_words=0)
def start(options: Options) -> None:
    """Answer on every channel until stopped. The first sender on each works in this folder."""
    if options.resumes or options.shared_scope:
        raise UsageError(
            "Each chat has its own conversations. Leave out --continue, --resume and --global."
        )
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    # It would print a traceback for each bad request.
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
    with suppress(asyncio.CancelledError):  # A signal is how a service is ended.
        asyncio.run(_serve(options))
    log("The gateway has stopped.")


async def _serve(options: Options) -> None:
    cancel_on_signals()
    setup = read_setup(options, complain)
    setup.environment.export_network_settings()
    settings = await _settings_by_channel(options, setup)
    async with aclosing(open_gateway(setup)) as gateway:
        await gateway.serve(
            SessionOpener(options),
            setup.location.cwd,
            settings,
            log=log,
            limits=setup.config[GatewaySettings],
            open_jobs=lambda: jobs_if_any(setup),
            hidden=[setup.location.root, setup.location.profile.copies],
        )


async def _settings_by_channel(options: Options, setup: Setup) -> dict[str, SessionSettings]:
    """Those of the channels that can start. One that cannot does not hold up the others."""
    if not setup.config.channels:
        raise ConfigError("There is no channel. Set one up with `generalist channel add NAME`.")
    by_channel = {}
    problems = []
    for name, channel in setup.config.channels.items():
        try:
            if problem := CHANNELS[name].problem(channel, setup.environment.merged):
                raise ConfigError(problem)
            own_options = replace(options, seat=channel.seat or options.seat)
            own = read_setup(own_options, ignore_warning)
            # `[policy] folders` is for the owner. A chat gets only those that were named for it.
            folders = own.config.folders_named_by(own_options)
            settings = own.config.unattended_settings.changed(folders=folders)
            await check_can_start(own, settings)
            by_channel[name] = settings
        except ConfigError as error:
            problems.append(f"{name} cannot start. {error}")
    if not by_channel:
        raise ConfigError(" ".join(problems))
    for problem in problems:
        log(problem)
    return by_channel
