"""`generalist skills`."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

from generalist.cli._arguments import Options, UsageError
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.session import read_setup
from generalist.core import ConfigError, PermissionDenied, sanitise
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
            return work(Job(options, library, skills)) or exit_status.DONE
        except PermissionDenied as refusal:
            complain(str(refusal))
            return exit_status.STOPPED

    return handle


@handler
def listing(job: Job) -> None:
    if job.options.pack:
        empty = "There are no packs. Add one with `generalist skills install --pack SOURCE`."
        print_rows(
            job.options, job.library.packs.listing(), "name", "version", "source", empty=empty
        )
        return
    catalogue = job.skills.catalogue()
    rows = [
        {
            "name": name,
            "origin": entry.origin,
            "description": entry.skill.description,
            "path": entry.skill.path,
            **job.library.origin(entry.skill.path.parent),
        }
        for name, entry in sorted(catalogue.listed.items())
    ]
    print_rows(job.options, rows, "name", "origin", "description", empty="There are no skills.")
    for problem in catalogue.problems:
        complain(problem)
    if catalogue.untrusted:
        complain("This project's own skills are left out until you run `generalist trust`.")


@handler
def install(job: Job) -> None:
    options = job.options
    if options.name and not options.pack:
        raise UsageError("--name is for a pack. A skill has the name in its SKILL.md.")
    source = job.library.source(job.word("SOURCE"), options.ref, options.path)
    if options.pack:
        job.library.packs.install(source, options.name, **job.overrides)
    else:
        job.library.install(source, **job.overrides)


@handler
def remove(job: Job) -> None:
    names = job.words("NAME...")
    if job.options.pack:
        for name in names:
            job.library.packs.remove(name, force=job.options.force)
        return
    entries = job.skills.catalogue().listed
    for name in names:
        if (entry := entries.get(name.lower())) and entry.origin != "profile":
            remedy = " Remove its pack, with --pack." * (entry.origin == "pack")
            raise ConfigError(f"{name} is a {entry.origin} skill, not one of your own.{remedy}")
    job.library.installed.remove(names, force=job.options.force)


@handler
def seed(job: Job) -> None:
    pool = job.library.source(job.options.source) if job.options.source else None
    job.library.seed(pool, **job.overrides)


@handler
def bundle(job: Job) -> None:
    name, *parts = job.words("NAME SKILL SKILL...", least=3)
    known = _in_force(job)
    if missing := [part for part in parts if part.lower() not in known]:
        raise ConfigError(f"There is no skill {missing[0]}. See `generalist skills list`.")
    folders = [known[part.lower()] for part in parts]
    job.library.bundle(name, folders, job.options.description, force=job.options.force)


@handler
def audit(job: Job) -> int:
    options = job.options
    library = job.library
    places = _to_audit(job)
    findings = [
        finding._replace(file=f"{source.label}/{finding.file}")
        for source in (library.source(place, options.ref, options.path) for place in places)
        for finding in library.audit(source)
    ]
    if options.json:
        print(json.dumps([finding._asdict() for finding in findings], indent=2))
    elif findings:
        print(sanitise("\n".join(map(str, findings))))
    serious = sum(finding.is_serious for finding in findings)
    complain(f"Scanned {len(places)}: {serious} serious, {len(findings) - serious} for caution.")
    return exit_status.FAILED if serious else exit_status.DONE


def _to_audit(job: Job) -> list[str]:
    """A word that names both something installed and a path here stands for both."""
    skills = _in_force(job) | job.library.installed.skills()
    packs = job.library.packs.folders()
    if not job.options.prompt:
        loose = (p for p in skills.values() if not any(map(p.is_relative_to, packs.values())))
        return [str(folder) for folder in (*loose, *packs.values())]
    places = []
    for word in job.options.prompt:
        named = [str(each[word.lower()]) for each in (skills, packs) if word.lower() in each]
        places += named if named and not Path(word).exists() else [*named, word]
    return places


def _in_force(job: Job) -> dict[str, Path]:
    return {name: each.skill.path.parent for name, each in job.skills.catalogue().listed.items()}
