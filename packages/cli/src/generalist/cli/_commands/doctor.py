"""`generalist doctor`: printing what the checks find, or what the prompt costs."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from generalist.cli._commands.declaring import command, json_switch, switch
from generalist.cli._config.options import Options
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_json
from generalist.cli._upkeep.doctor.checks import run_checks
from generalist.cli._upkeep.doctor.costs import BYTES_PER_TOKEN, PromptCost, prompt_costs
from generalist.cli._upkeep.doctor.finding import Finding
from generalist.cli._wiring.setup import read_setup
from generalist.core._internal import one_line

_LONGEST = 1_000


@command("doctor", most_words=0)
@switch("--online", help="also ask a provider on another machine, and start MCP servers")
@switch("--tools-tokens", help="rank the tools by their cost in the prompt instead")
@json_switch
def cli(options: Options, online: bool, tools_tokens: bool, as_json: bool) -> int:
    """Check what can be missing or wrong, and print each fix."""
    if tools_tokens:
        costs = asyncio.run(prompt_costs(read_setup(options, complain), online=online))
        if as_json:
            print_json([{**asdict(cost), "tokens": cost.tokens} for cost in costs])
        else:
            _print_costs(costs)
        return exit_status.DONE

    findings = asyncio.run(run_checks(options, online=online))
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        _print_findings(findings)
    has_problem = any(finding.level == "problem" for finding in findings)
    return exit_status.FAILED if has_problem else exit_status.DONE


def _print_costs(costs: Sequence[PromptCost]) -> None:
    print(" Bytes  Tokens")
    for cost in costs:
        print(f"{cost.bytes:6,}  {cost.tokens:6,}  {cost.kind:6}  {one_line(cost.name, 100)}")
    complain(
        f"Tokens are estimated, at {BYTES_PER_TOKEN} bytes each. To save what a tool or a family "
        "costs, put its name in [tools] disabled."
    )


def _print_findings(findings: Sequence[Finding]) -> None:
    width = max(len(each.check) for each in findings)
    for each in findings:
        print(f"{each.level:7}  {each.check:{width}}  {one_line(each.detail, _LONGEST)}")
        if each.fix:
            print(f"{'':{width + 9}}  Fix: {one_line(each.fix, _LONGEST)}")
    counts = Counter(each.level for each in findings)
    print(f"\n{_counted(counts['problem'], 'problem')}, {_counted(counts['note'], 'note')}.")


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
