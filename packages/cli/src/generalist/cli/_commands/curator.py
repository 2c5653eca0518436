"""`generalist curator`."""

from generalist.cli._commands.skills import Job, handler
from generalist.cli._console.output import print_rows
from generalist.core._internal import reveal


@handler
def listing(job: Job) -> None:
    rows = job.library.drafts_and_backups()
    if not job.options.json:
        rows = [{**row, "skills": ", ".join(row["skills"])} for row in rows]
    print_rows(job.options, rows, "kind", "name", "skills", empty="There are no drafts or backups.")


@handler
def show(job: Job) -> None:
    print(reveal(job.library.drafts.show(job.word("DRAFT"))).rstrip("\n"))


@handler
def approve(job: Job) -> None:
    job.library.drafts.approve(job.word("DRAFT"), **job.overrides)


@handler
def reject(job: Job) -> None:
    job.library.drafts.reject(job.words("DRAFT..."))


@handler
def archive(job: Job) -> None:
    job.library.installed.remove(job.words("NAME..."), archive=True)


@handler
def backup(job: Job) -> None:
    print(job.library.installed.back_up(job.options.prompt))


@handler
def restore(job: Job) -> None:
    job.library.installed.restore(job.word("NAME|ID"), force=job.options.force)
