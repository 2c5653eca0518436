"""`generalist status`: what a conversation started here would use. Nothing is contacted."""

import asyncio
import json
from contextlib import aclosing

from generalist.archive import Memory
from generalist.archive._internal import MemorySettings
from generalist.cli._arguments import Options
from generalist.cli._commands.profiles import name_of
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._version import VERSION
from generalist.cli._wiring.models import Models
from generalist.cli._wiring.session import read_setup
from generalist.core import ConfigError
from generalist.core._internal import PolicySettings, one_line
from generalist.tools import Mcp


def show(options: Options) -> int:
    facts = asyncio.run(_facts(options))
    if options.json:
        print(json.dumps(facts, indent=2, default=str))
        return exit_status.DONE
    width = max(map(len, facts))
    for name, value in facts.items():
        text = "none" if value is None else one_line(str(value), 400)
        print(f"{name.replace('_', ' '):{width}}  {text}")
    return exit_status.DONE


async def _facts(options: Options) -> dict[str, object]:
    place, environment, config = read_setup(options, complain)
    models = Models(config, environment, place, complain)
    try:
        provider = models.open(config.agent.provider, config.agent.model).provider
    except ConfigError as error:
        provider = None
        complain(str(error))
    async with aclosing(place.archive) as archive:
        stored = await archive.listing()
    async with aclosing(
        Memory(place.profile.folder, place.scope, config[MemorySettings])
    ) as memory:
        remembered = await memory.status()
    return {
        "version": VERSION,
        "profile": name_of(place.profile),
        "folder": place.profile.folder,
        "project": place.root,
        "scope": place.scope.id,
        "provider": provider and provider.name,
        "model": provider and provider.model,
        "policy": config[PolicySettings].mode,
        "conversations": len(stored),
        "interrupted": sum(each.interrupted for each in stored),
        "memory": "capturing" if remembered.capturing else "paused",
        "episodes": remembered.episodes,
        "snapshots": len(place.checkpoints().listing()),
        "mcp_servers": len(Mcp(place.surroundings(environment)).status().rows),
    }
