"""A project's kanban board. A card that was handed to a worker is wherever its job has got to."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from generalist.core import ConfigError, NotStored, StorageError
from generalist.core._internal import one_line, record
from generalist.gateway._jobs.client import Jobs
from generalist.gateway._jobs.job import Job, JobRequest

_COLUMN_OF_STATE = {"queued": "doing", "running": "doing", "done": "done", "cancelled": "todo"}
_MOST_CARDS = 1_000
_LONGEST_TEXT = 100_000


@record
class Card:
    """A card, as it stood when it was read."""

    id: int
    text: str
    column: str
    job: Job | None
    """Its latest job, even if the card has been moved since."""
    job_id: str
    """The id of the job that it follows, or will follow once it is handed over."""

    def to_json(self) -> dict[str, Any]:
        job = self.job
        return {
            "id": self.id,
            "column": self.column,
            "text": self.text,
            "job": job and job.id,
            "state": job and job.state,
            "answer": job and job.answer,
            "reason": job and job.reason,
        }


class Board:
    """The cards of one project, kept in the job store. Every method blocks.

    A card stays in the column where it was put until it is handed to a worker. From then on its
    column follows the state of its job. An unknown card raises `NotStored`, and a move that is
    not allowed raises `ConfigError`.
    """

    COLUMNS = ("todo", "doing", "done", "failed")

    def __init__(self, jobs: Jobs, project: Path) -> None:

        from generalist.gateway._jobs import database

        self._jobs = jobs
        self._project = json.dumps(str(project))
        self._cards = database.CARDS
        self._version = database.CARD_VERSION
        self._is_ours = database.CARDS.c.project == self._project
        with jobs.explained():
            database.create_cards_table(jobs.engine)

    def add(self, text: str) -> Card:
        text = text.strip()
        if not 0 < len(text) <= _LONGEST_TEXT:
            raise ConfigError(f"A card needs text, of at most {_LONGEST_TEXT:,} characters.")
        ids = self._cards.select().with_only_columns(self._cards.c.id).where(self._is_ours)
        if len(self._execute(ids)) >= _MOST_CARDS:
            raise ConfigError(f"This board has {_MOST_CARDS:,} cards. Remove some first.")
        job_id = _new_job_id()
        insert = self._cards.insert().values(
            version=self._version,
            project=self._project,
            text=json.dumps(text),
            place="todo",
            job=job_id,
            earlier_job="",
        )
        [row] = self._execute(insert.returning(self._cards.c.id))
        return Card(row.id, text, "todo", None, job_id)

    def list(self) -> Sequence[Card]:
        """The oldest first."""
        return self._find()

    def get(self, id: int | str) -> Card:
        number = str(id).strip().removeprefix("#")
        is_number = number.isascii() and number.isdigit() and len(number) < 10
        found = self._find(self._cards.c.id == int(number)) if is_number else []
        if not found:
            raise NotStored(f"This project's board has no card {one_line(number, 60)!r}.")
        return found[0]

    def move(self, id: int | str, column: str) -> Card:
        place = column.strip().lower()
        if place not in self.COLUMNS:
            names = ", ".join(self.COLUMNS)
            raise ConfigError(f"There is no column {one_line(column, 60)!r}. Use one of {names}.")
        return self._put(self._without_running_job(id), place)

    def remove(self, id: int | str) -> Card:
        card = self._without_running_job(id)
        self._execute(self._cards.delete().where(self._cards.c.id == card.id))
        return card

    def hand(self, card: Card, request: JobRequest) -> Card:
        """Make a job of it, unless it has one that is unfinished."""
        if card.column == "done":
            raise ConfigError(f"Card {card.id} is done. To have it done again, move it to todo.")
        if card.job and card.job.is_finished:
            card = self._put(card, "todo")
        request = replace(request, prompt=card.text, origin=f"kanban:{card.id}")
        if request.worktree == "":  # A card that is run again goes on where it left off.
            request = replace(request, worktree=f"card-{card.id}")
        self._jobs.submit(request, id=card.job_id)
        return self.get(card.id)

    def _without_running_job(self, id: int | str) -> Card:
        card = self.get(id)
        if card.job and not card.job.is_finished:
            raise ConfigError(
                f"Card {card.id} is with a worker. Wait, or `generalist jobs cancel {card.job.id}`."
            )
        return card

    def _put(self, card: Card, place: str) -> Card:
        """Put a card in a column, and have it stop following its finished job.

        If two processes do this at once, only the first has any effect.
        """
        values = {"place": place}
        fields = self._cards.c
        if card.job and card.job.id == card.job_id:
            values |= {"job": _new_job_id(), "earlier_job": card.job_id}
        is_unchanged = (fields.id == card.id) & (fields.job == card.job_id)
        self._execute(self._cards.update().where(is_unchanged).values(values))
        return self.get(card.id)

    def _find(self, *conditions: Any) -> Sequence[Card]:
        query = self._cards.select().where(self._is_ours, *conditions).order_by(self._cards.c.id)
        rows = self._execute(query)
        if any(row.version > self._version for row in rows):
            raise StorageError("A newer generalist stored this board. Upgrade to use it.")
        ids = [id for row in rows for id in (row.job, row.earlier_job) if id]
        jobs = {job.id: job for job in self._jobs.list(ids=ids)}
        return [_card(row, jobs) for row in rows]

    def _execute(self, statement: Any) -> Sequence[Any]:
        with self._jobs.explained(), self._jobs.engine.begin() as connection:
            result = connection.execute(statement)
            return result.all() if result.returns_rows else ()


def _card(row: Any, jobs: dict[str, Job]) -> Card:
    job = jobs.get(row.job)
    column = _COLUMN_OF_STATE.get(job.state, "failed") if job else row.place
    return Card(row.id, json.loads(row.text), column, job or jobs.get(row.earlier_job), row.job)


def _new_job_id() -> str:
    return os.urandom(6).hex()
