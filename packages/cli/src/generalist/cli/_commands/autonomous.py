"""`generalist autonomous`: working through TODO.md with nobody watching."""

import asyncio

from generalist.cli._commands.declaring import command, option, positive_amount, positive_integer
from generalist.cli._config.options import Options, UsageError
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._console.process import cancel_on_signals
from generalist.cli._wiring.gateway import SessionOpener
from generalist.cli._wiring.setup import read_setup
from generalist.core import Event, Notice, ToolStarted, TurnEnded
from generalist.core._internal import POLICIES, summarise_call
from generalist.gateway import Autonomous


@command("autonomous", most_words=0)
@option("--test", default="", metavar="COMMAND", help="what must pass before a commit")
@option("--branch", default="generalist/autonomous", metavar="NAME", show_default=True)
@option("--max-items", type=positive_integer, metavar="N", help="try only so many")
@option(
    "--max-failures",
    type=positive_integer,
    default=3,
    show_default=True,
    metavar="N",
    help="stop after so many in a row",
)
@option("--max-turns", type=positive_integer, metavar="N", help="the replies for each try")
@option("--max-cost", type=positive_amount, metavar="USD", help="for the whole run")
@option("--timeout", type=positive_amount, metavar="SECONDS", help="for the whole run")
def cli(
    options: Options,
    test: str,
    branch: str,
    max_items: int | None,
    max_failures: int,
    timeout: float | None,
) -> int:
    """Work through TODO.md on a branch, committing what passes the tests."""
    if not test.strip():
        raise UsageError('Say what must pass before a commit, as in: --test "pytest -q"')
    if options.resumes or options.shared_scope:
        raise UsageError(
            "Each item has a new conversation. Leave out --continue, --resume and --global."
        )

    async def work() -> TurnEnded:
        cancel_on_signals()
        location, _, config = read_setup(options, complain)
        # Only the copy is rolled back, so no folder is granted that was not named for this run.
        folders = config.folders_named_by(options)
        settings = config.unattended_settings.changed(folders=folders)
        if POLICIES[settings.policy].is_read_only:
            raise UsageError("Under lockdown no file can be changed. Give --policy scoped.")
        copy = f"{location.root.name[:40]}-{location.scope.id[-12:]}"
        return await Autonomous(
            sessions=SessionOpener(options, unattended=True),
            settings=settings,
            project=location.root,
            folder=location.profile.copies / copy,
            test=test,
            branch=branch,
            say=complain,
            listener=_show_progress,
            most_items=max_items,
            most_failures=max_failures,
            seconds=timeout,
            dollars=options.max_cost,
        ).run()

    end = asyncio.run(work())
    print(end.answer)
    if end.reason:
        complain(end.reason)
    return exit_status.BY_OUTCOME[end.outcome]


def _show_progress(event: Event) -> None:
    if isinstance(event, Notice):
        complain(event.text)
    elif isinstance(event, ToolStarted) and event.call.name != "python":
        complain(f"{event.call.name}: {summarise_call(event.call, 120)}")
