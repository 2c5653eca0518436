"""`generalist lessons`: what the agent has been allowed to keep. No model is needed."""

from generalist.cli._arguments import Options, UsageError
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.session import read_setup
from generalist.tools._internal import Lessons, LessonSettings


def manage(options: Options) -> int:
    place, environment, config = read_setup(options, complain)
    lessons = Lessons(place.surroundings(environment), config[LessonSettings])
    word = " ".join(options.prompt)
    match options.command:
        case "lessons history":
            columns = ["version", "time", "change"]
            print_rows(options, lessons.history(), *columns, empty="No lesson has been kept yet.")
        case "lessons rollback":
            complain(lessons.rollback(word))
        case "lessons remove" if not word:
            raise UsageError("Name the lesson to remove. `generalist lessons` lists them.")
        case "lessons remove":
            complain(lessons.remove(word))
        case _:
            columns = ["name", "kind", "reach", "state", "text"]
            print_rows(options, lessons.listing(), *columns, empty="There are no lessons.")
            for advice in lessons.unavailable().values():
                complain(advice)
    return exit_status.DONE
