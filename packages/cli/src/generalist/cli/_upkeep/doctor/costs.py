"""`--tools-tokens`: what each part of the prompt costs, found by building it without that part."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from dataclasses import asdict, dataclass

from generalist.cli._arguments import Options
from generalist.cli._commands.tools import no_agent
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._upkeep.doctor.tools import connect_servers, extension
from generalist.cli._wiring.prompt import is_small, system_prompt
from generalist.cli._wiring.session import read_setup
from generalist.cli._wiring.setup import read_notes
from generalist.cli._wiring.toolset import equip
from generalist.core import Tool, Toolset
from generalist.core._internal import PolicySettings, one_line
from generalist.tools import Mcp

_BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class _Cost:
    kind: str
    name: str
    bytes: int

    @property
    def tokens(self) -> int:
        return round(self.bytes / _BYTES_PER_TOKEN)


async def rank(options: Options) -> int:
    costs = sorted(await _costs(options), key=lambda cost: (-cost.bytes, cost.name))
    if options.json:
        print(json.dumps([{**asdict(cost), "tokens": cost.tokens} for cost in costs], indent=2))
        return exit_status.DONE
    print(" Bytes  Tokens")
    for cost in costs:
        print(f"{cost.bytes:6,}  {cost.tokens:6,}  {cost.kind:6}  {one_line(cost.name, 100)}")
    complain(
        f"Tokens are estimated, at {_BYTES_PER_TOKEN} bytes each. To save what a tool or a family "
        "costs, put its name in [tools] disabled."
    )
    return exit_status.DONE


async def _costs(options: Options) -> list[_Cost]:
    place, environment, config = read_setup(options, complain)
    toolset = equip(config, place, environment, complain, no_agent)
    environment.export_network_settings()
    hides = place.sandbox(config[PolicySettings].hide).hides
    notes = read_notes(place.root, place.cwd, hides, complain)
    async with aclosing(toolset):
        if options.online:
            await connect_servers(toolset)
        elif extension(toolset, Mcp).status().rows:
            complain("MCP servers were not started. To count their tools too, add --online.")
        small = is_small(config.agent, parameters=None)
        prompt = system_prompt(config.agent, place.cwd, notes, complain, is_small=small)
        texts = {"system prompt": prompt}
        for each in toolset.extensions:
            texts[type(each).__name__.lower()] = each.instructions(config.agent.context.window)
        costs = [_Cost("text", name, _size(text)) for name, text in texts.items() if text]
        whole = sum(cost.bytes for cost in costs) + _offered_size(toolset)
        return [_Cost("total", "the whole prompt", whole), *costs, *_tool_costs(toolset)]


def _tool_costs(toolset: Toolset) -> Iterator[_Cost]:
    tools = toolset.enabled()
    whole = _offered_size(toolset)

    def saving(left_out: Sequence[Tool]) -> int:
        names = {tool.spec.name for tool in left_out}
        rest = [tool for tool in tools if tool.spec.name not in names]
        return whole - _offered_size(Toolset(rest, offer=toolset.offer))

    families = defaultdict(list)
    for tool in tools:
        families[tool.spec.family].append(tool)
        yield _Cost("tool", tool.spec.name, saving([tool]))
    yield from (_Cost("family", name, saving(each)) for name, each in families.items() if name)


def _offered_size(toolset: Toolset) -> int:
    specs = (tool.spec for tool in toolset.offered())
    return sum(
        _size({"name": spec.name, "description": spec.description, "parameters": spec.parameters})
        for spec in specs
    )


def _size(value: object) -> int:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace"))
