"""`generalist update`: how to update the program, and refreshing the packs of skills."""

from generalist.cli._commands.declaring import Group, switch
from generalist.cli._commands.skills import (
    NO_PACKS,
    may_be_refused,
    open_library,
    override_switches,
)
from generalist.cli._config.options import Options
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._wiring.setup import read_setup
from generalist.host.installation import update_command

cli = Group("update", "Print the command that updates generalist, or refresh the packs.")


@cli.command("", most_words=0, is_default=True)
@switch("--integrations", help="refresh the packs from their sources")
@override_switches
def update(options: Options, integrations: bool, force: bool, allow_unsafe: bool) -> int | None:
    if integrations:
        return _refresh_packs(options, force, allow_unsafe)
    preface = "Nothing was contacted. `update --integrations` refreshes packs."
    if command := update_command():
        complain(f"{preface} For the program, run:")
        print(command)
    else:
        complain(f"{preface} The program came as wheels, so install newer ones in the same way.")
    return exit_status.DONE


@cli.command("integrations", most_words=0)
@override_switches
def update_integrations(options: Options, force: bool, allow_unsafe: bool) -> int | None:
    """Refresh the installed packs from their sources."""
    return _refresh_packs(options, force, allow_unsafe)


@may_be_refused
def _refresh_packs(options: Options, force: bool, allow_unsafe: bool) -> int:
    packs = open_library(read_setup(options, complain)).packs
    if not packs.folders():
        complain(NO_PACKS)
    failures = packs.refresh(force=force, allow_unsafe=allow_unsafe)
    return exit_status.FAILED if failures else exit_status.DONE
