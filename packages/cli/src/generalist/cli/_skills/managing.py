"""`generalist skills`."""

import json
from pathlib import Path

from generalist.cli import _exit
from generalist.cli._arguments import UsageError
from generalist.cli._failure import complain
from generalist.cli._listing import print_rows
from generalist.cli._skills.opening import Job, handler
from generalist.core import ConfigError, sanitise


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
        for name, entry in sorted(catalogue.entries.items())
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
    entries = job.skills.catalogue().entries
    for name in names:
        if (entry := entries.get(name.lower())) and entry.origin != "profile":
            remedy = " Remove its pack, with --pack." * (entry.origin == "pack")
            raise ConfigError(f"{name} is a {entry.origin} skill, not one of your own.{remedy}")
    job.library.shelf.remove(names, force=job.options.force)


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
    return _exit.FAILED if serious else _exit.DONE


def _to_audit(job: Job) -> list[str]:
    """A word that names both something installed and a path here stands for both."""
    skills = _in_force(job) | job.library.shelf.skills()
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
    return {name: each.skill.path.parent for name, each in job.skills.catalogue().entries.items()}
