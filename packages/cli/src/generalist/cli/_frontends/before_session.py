"""The questions that can come before a session is opened. `None` means that the user left."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from generalist.cli._config.options import Options
from generalist.cli._frontends.showing import FrontEnd
from generalist.core import MissingKey

if TYPE_CHECKING:
    from generalist.cli._config.settings import Warn


async def with_conversation(options: Options, program: str, warn: "Warn") -> Options | None:
    """A bare `--resume` asks which conversation it means."""
    if options.resume != "":
        return options
    from generalist.cli._frontends.resume_picker import pick_conversation

    picked = await pick_conversation(options, FrontEnd.read(options, program, warn).dashboard, warn)
    return None if picked is None else replace(options, resume=picked)


async def with_provider(
    options: Options,
    program: str,
    warn: "Warn",
    missing: MissingKey,
    make_way: Callable[[], Awaitable[None]] | None = None,
) -> Options | None:
    """No provider is ready, so some are offered. With nobody to ask, it raises `missing`."""
    dashboard = FrontEnd.read(options, program, warn).dashboard
    if not all(map(os.isatty, (0, 2))):
        raise missing
    from generalist.cli._frontends.first_start import offer_providers

    return await offer_providers(options, dashboard, warn, make_way)
