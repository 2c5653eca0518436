"""`generalist curator`: the skills that the agent has drafted, and the backups of skills."""

from generalist.cli._commands.declaring import Group, json_switch, word, words
from generalist.cli._commands.skills import (
    force_switch,
    may_be_refused,
    open_library,
    override_switches,
    write_it_as,
)
from generalist.cli._config.options import Options
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.setup import read_setup
from generalist.core._internal import reveal
from generalist.tools._internal import SkillLibrary

cli = Group("curator", "Review the agent's drafts, and back up skills.")


@cli.command("list", most_words=0, is_default=True)
@json_switch
def list_drafts(options: Options, as_json: bool) -> None:
    """List the agent's drafts, and the backups of skills."""
    rows = _library(options).drafts_and_backups()
    if not as_json:
        rows = [{**row, "skills": ", ".join(row["skills"])} for row in rows]
    empty = "There are no drafts or backups."
    print_rows(rows, "kind", "name", "skills", as_json=as_json, empty=empty)


@cli.command("show")
@word("name", "DRAFT", "its name")
@may_be_refused
def show(options: Options, name: str | None) -> None:
    """Print a draft and its findings."""
    if name is None:
        raise write_it_as("curator show DRAFT")
    print(reveal(_library(options).drafts.show(name)).rstrip("\n"))


@cli.command("approve")
@word("name", "DRAFT", "its name")
@override_switches
@may_be_refused
def approve(options: Options, name: str | None, force: bool, allow_unsafe: bool) -> None:
    """Make a draft a skill."""
    if name is None:
        raise write_it_as("curator approve DRAFT")
    _library(options).drafts.approve(name, force=force, allow_unsafe=allow_unsafe)


@cli.command("reject")
@words("names", "DRAFT...", "their names")
@may_be_refused
def reject(options: Options, names: tuple[str, ...]) -> None:
    """Delete drafts."""
    if not names:
        raise write_it_as("curator reject DRAFT...")
    _library(options).drafts.reject(names)


@cli.command("archive")
@words("names", "NAME...", "one skill or more")
@may_be_refused
def archive(options: Options, names: tuple[str, ...]) -> None:
    """Put skills out of use, in a backup."""
    if not names:
        raise write_it_as("curator archive NAME...")
    _library(options).installed.remove(names, archive=True)


@cli.command("backup")
@words("names", "[NAME]...", "only these")
@may_be_refused
def back_up(options: Options, names: tuple[str, ...]) -> None:
    """Back up your skills, and print the backup's id."""
    print(_library(options).installed.back_up(names))


@cli.command("restore")
@word("name", "NAME|ID", "a skill's name or a backup's id")
@force_switch
@may_be_refused
def restore(options: Options, name: str | None, force: bool) -> None:
    """Bring back a skill's newest copy, or a whole backup."""
    if name is None:
        raise write_it_as("curator restore NAME|ID")
    _library(options).installed.restore(name, force=force)


def _library(options: Options) -> SkillLibrary:
    return open_library(read_setup(options, complain))
