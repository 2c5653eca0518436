"""What these subcommands start from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps

from generalist.cli import _exit
from generalist.cli._arguments import Options, UsageError
from generalist.cli._failure import complain
from generalist.cli._setup.assembly import read_setup
from generalist.core import PermissionDenied
from generalist.tools._internal import SkillLibrary, Skills, SkillSettings


@dataclass(frozen=True)
class Job:
    options: Options
    library: SkillLibrary
    skills: Skills

    def words(self, what: str, least: int = 1, most: int | None = None) -> list[str]:
        words = list(self.options.prompt)
        if not least <= len(words) <= (most or len(words)):
            raise UsageError(f"Write it as `generalist {self.options.command} {what}`.")
        return words

    def word(self, what: str) -> str:
        return self.words(what, most=1)[0]

    @property
    def overrides(self) -> dict[str, bool]:
        return {"force": self.options.force, "allow_unsafe": self.options.allow_unsafe}


def handler(work: Callable[[Job], int | None]) -> Callable[[Options], int]:
    """Open the library for `work`, and give a refusal its exit status."""

    @wraps(work)
    def handle(options: Options) -> int:
        place, environment, config = read_setup(options, complain)
        environment.export_network_settings()
        profile = place.profile.folder
        settings = config[SkillSettings]
        library = SkillLibrary(
            profile, settings.folder(profile), complain, environment.for_children
        )
        skills = Skills(place.surroundings(environment), place.root, settings)
        try:
            return work(Job(options, library, skills)) or _exit.DONE
        except PermissionDenied as refusal:
            complain(str(refusal))
            return _exit.STOPPED

    return handle
