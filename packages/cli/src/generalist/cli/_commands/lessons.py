"""`generalist lessons`: what the agent has been allowed to keep. No model is needed."""

from generalist.cli._commands.declaring import Group, json_switch, phrase
from generalist.cli._config.options import Options, UsageError
from generalist.cli._console.output import complain, print_json, print_table
from generalist.cli._wiring.setup import read_setup
from generalist.tools._internal import Lessons, LessonSettings

cli = Group("lessons", "List and roll back the notes that the agent keeps.")


@cli.command("list", most_words=0, is_default=True)
@json_switch
def list_lessons(options: Options, as_json: bool) -> None:
    """List the notes and subagent roles that apply in this scope."""
    lessons = _lessons(options)
    if as_json:
        print_json(lessons.listing())
    else:
        print_table(lessons.table(longest_text=400), empty="There are no lessons.")
    for advice in lessons.unavailable().values():
        complain(advice)


@cli.command("history")
@json_switch
def history(options: Options, as_json: bool) -> None:
    """List the changes to lessons."""
    lessons = _lessons(options)
    if as_json:
        print_json(lessons.history())
    else:
        print_table(lessons.history_table(), empty="No lesson has been kept yet.")


@cli.command("rollback")
@phrase("to_version", "[VERSION]", "one from the history, such as L2")
def rollback(options: Options, to_version: str) -> None:
    """Undo the last change to lessons, or go back to a version."""
    complain(_lessons(options).rollback(to_version))


@cli.command("remove")
@phrase("name", "NAME", "its name, or global:NAME")
def remove(options: Options, name: str) -> None:
    """Remove a lesson. A rollback brings it back."""
    if not name:
        raise UsageError("Name the lesson to remove. `generalist lessons` lists them.")
    complain(_lessons(options).remove(name))


def _lessons(options: Options) -> Lessons:
    setup = read_setup(options, complain)
    return Lessons(setup.surroundings(), setup.config[LessonSettings])
