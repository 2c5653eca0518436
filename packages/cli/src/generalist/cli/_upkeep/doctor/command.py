"""`generalist doctor`: run every check, and print what each has found."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import asdict, replace

from generalist.cli._arguments import Options
from generalist.cli._commands.tools import no_agent
from generalist.cli._config.profile import Environment
from generalist.cli._config.settings import Config
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, log_crash
from generalist.cli._upkeep.doctor import additions, costs, files, machine, model, tools
from generalist.cli._upkeep.doctor.finding import Finding
from generalist.cli._wiring.setup import Place
from generalist.cli._wiring.toolset import equip
from generalist.core import GeneralistError, Redactor
from generalist.core._internal import one_line

_LONGEST = 1_000


def run(options: Options) -> int:
    if options.tools_tokens:
        return asyncio.run(costs.rank(options))
    findings = asyncio.run(_examine(options))
    if options.json:
        print(json.dumps(list(map(asdict, findings)), indent=2))
    else:
        _print(findings)
    return (
        exit_status.FAILED
        if any(each.level == "problem" for each in findings)
        else exit_status.DONE
    )


async def _examine(options: Options) -> list[Finding]:
    place = Place.find(options, complain)
    findings = await _guarded("profile", files.check_profile(place.profile))
    environment = files.read_variables(place.profile, findings)
    if config := files.read_settings(place.profile, environment, options, findings):
        keys = environment.key_variables | config.key_variables
        environment = replace(environment, key_variables=keys)
        environment.export_network_settings()
        asked = model.check_model(place, environment, config, online=options.online)
        findings += await _guarded("provider", asked)
    else:
        detail = "It is not checked until the settings can be read. The rest use the defaults."
        findings.append(Finding("provider", "note", detail))
        config = files.default_settings(environment)
    findings += await _guarded("project notes", files.check_notes(place, config))
    findings += await _guarded("kernel", machine.check_kernel(place, environment, config))
    findings += await _guarded("git", machine.check_git())
    findings += await _guarded("sandbox", machine.check_sandbox(place, config))
    findings += await _guarded("sqlite", machine.check_sqlite())
    findings += await _guarded("extras", machine.check_extras())
    findings += await _guarded("tools", _check_toolset(place, environment, config, options))
    mask = Redactor(environment.secrets).mask
    return [replace(each, detail=mask(each.detail), fix=mask(each.fix)) for each in findings]


async def _check_toolset(
    place: Place, environment: Environment, config: Config, options: Options
) -> list[Finding]:
    # What `equip` would warn of, the check of the plugins finds too.
    toolset = equip(config, place, environment, lambda _: None, no_agent)
    async with aclosing(toolset):
        return [
            *await _guarded("mcp", tools.check_mcp(toolset, online=options.online)),
            *await _guarded("tools", tools.check_tools(toolset)),
            *await _guarded("shaping", tools.check_shaping(toolset)),
            *await _guarded("skills", additions.check_skills(toolset)),
            *await _guarded("sops", additions.check_sops(toolset)),
            *await _guarded("postures", additions.check_postures(toolset)),
            *await _guarded("lessons", additions.check_lessons(toolset)),
            *await _guarded("hooks", additions.check_hooks(toolset)),
            *await _guarded("plugins", additions.check_plugins(toolset)),
            *await _guarded("memory", additions.check_memory(toolset)),
        ]


async def _guarded(name: str, check: Iterable[Finding] | Awaitable[list[Finding]]) -> list[Finding]:
    """A check that fails is a finding, and the others go on."""
    try:
        return await check if isinstance(check, Awaitable) else list(check)
    except (GeneralistError, OSError, ImportError) as error:
        return [Finding(name, "problem", str(error))]
    except Exception as error:
        return [Finding(name, "problem", log_crash(error))]


def _print(findings: Sequence[Finding]) -> None:
    width = max(len(each.check) for each in findings)
    for each in findings:
        print(f"{each.level:7}  {each.check:{width}}  {one_line(each.detail, _LONGEST)}")
        if each.fix:
            print(f"{'':{width + 9}}  Fix: {one_line(each.fix, _LONGEST)}")
    counts = Counter(each.level for each in findings)
    problems = counts["problem"]
    notes = counts["note"]
    print(f"\n{problems} problem{'s' * (problems != 1)}, {notes} note{'s' * (notes != 1)}.")
