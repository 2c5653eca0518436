"""`generalist autonomous`."""

import asyncio

from generalist.cli._arguments import Options, UsageError
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._console.process import cancel_on_signals
from generalist.cli._wiring.gateway import Opener
from generalist.cli._wiring.session import read_setup
from generalist.core import Event, Notice, ToolStarted, TurnEnded
from generalist.core._internal import summarise_call
from generalist.gateway import Autonomous


def run(options: Options) -> int:
    if not options.test.strip():
        raise UsageError('Say what must pass before a commit, as in: --test "pytest -q"')
    if options.continue_latest or options.resume is not None or options.shared_scope:
        raise UsageError(
            "Each item has a new conversation. Leave out --continue, --resume and --global."
        )
    end = asyncio.run(_run(options))
    print(end.answer)
    if end.reason:
        complain(end.reason)
    return exit_status.BY_OUTCOME[end.outcome]


async def _run(options: Options) -> TurnEnded:
    cancel_on_signals()
    place, _, config = read_setup(options, complain)
    if (seat := config.unattended_seat).policy == "lockdown":
        raise UsageError("Under lockdown no file can be changed. Give --policy scoped.")
    return await Autonomous(
        sessions=Opener(options, unattended=True),
        settings=seat,
        project=place.root,
        folder=place.profile.copies / f"{place.root.name[:40]}-{place.scope.id[-12:]}",
        test=options.test,
        branch=options.branch,
        say=complain,
        listener=_narrate,
        most_items=options.max_items,
        most_failures=options.max_failures,
        seconds=options.timeout,
        dollars=options.max_cost,
    ).run()


def _narrate(event: Event) -> None:
    if isinstance(event, Notice):
        complain(event.text)
    elif isinstance(event, ToolStarted) and event.call.name != "python":
        complain(f"{event.call.name}: {summarise_call(event.call, 120)}")
