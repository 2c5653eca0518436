"""Records: the changes that one turn's calls made, or that one restore made."""

import os
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from generalist.core import NotStored
from generalist.tools._builtin.checkpoints.copies import Copies
from generalist.tools._builtin.checkpoints.database import Database
from generalist.tools._builtin.checkpoints.versions import Change, Evidence, from_text, to_text

TURN = "before a turn"
RESTORE = "before a restore"
SEVERAL_BRANCHES = "several"
KEPT_DAYS = 30


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    taken: float
    occasion: str
    branch: str
    """Git's `HEAD` at the time, or empty outside a repository."""
    undoes: str
    """For a restore that has not been taken back itself: the last record that it took back."""


class Records:
    def __init__(self, database: Database, copies: Copies, most_bytes: int) -> None:
        self._database = database
        self._copies = copies
        self._most_bytes = most_bytes

    def add(self, id: str, occasion: str, branch: str, undoes: str = "") -> None:
        """Nothing happens if there is such a record already."""
        query = "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?)"
        self._database.rows(query, id, time.time(), occasion, branch, undoes)

    def add_changes(self, id: str, changes: Iterable[Change], call: int = 0) -> None:
        for each in changes:
            versions = to_text(each.before), to_text(each.after)
            row = id, call, os.fsencode(each.path), *versions, each.doubt, int(each.evidence)
            self._database.rows("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)", *row)

    def note_branch(self, id: str, branch: str) -> None:
        query = "UPDATE records SET branch = ? WHERE id = ? AND branch NOT IN ('', ?)"
        if branch:
            self._database.rows(query, SEVERAL_BRANCHES, id, branch)

    def all(self) -> list[Record]:
        """The latest first."""
        query = "SELECT * FROM records ORDER BY rowid DESC"
        return [Record(*row) for row in self._database.rows(query)]

    def has(self, id: str) -> bool:
        return bool(self._database.rows("SELECT 1 FROM records WHERE id = ?", id))

    def get(self, id: str) -> Record:
        for row in self._database.rows("SELECT * FROM records WHERE id = ?", id):
            return Record(*row)
        raise NotStored("The checkpoint was pruned or is another project's, so the files stay.")

    def attempts(self, undoes: str) -> list[Record]:
        """The restores that took back a record, the first first. All but the last were cut off."""
        query = "SELECT * FROM records WHERE undoes = ? AND undoes != '' ORDER BY rowid"
        return [Record(*row) for row in self._database.rows(query, undoes)]

    def mark_taken_back(self, ids: Iterable[str]) -> None:
        self._database.run_many("UPDATE records SET undoes = '' WHERE id = ?", zip(ids))

    def changes(self, id: str) -> list[Change]:
        """In the order in which they were made."""
        return self._changes_where("record = ?", id)

    def take_changes_of_call(self, id: str, call: int) -> list[Change]:
        changes = self._changes_where("record = ? AND call = ?", id, call)
        self._database.rows("DELETE FROM changes WHERE record = ? AND call = ?", id, call)
        return changes

    def _changes_where(self, condition: str, *values: object) -> list[Change]:
        columns = "path, before, after, doubt, evidence"
        query = f"SELECT {columns} FROM changes WHERE {condition} ORDER BY rowid"
        return [
            Change(
                os.fsdecode(path), from_text(before), from_text(after), doubt, Evidence(evidence)
            )
            for path, before, after, doubt, evidence in self._database.rows(query, *values)
        ]

    def drop_old(self) -> None:
        oldest = time.time() - KEPT_DAYS * 24 * 60 * 60
        self._drop([record.id for record in self.all() if record.taken < oldest])

    def make_room(self, size: int, needed: Collection[str]) -> int:
        """Drop the oldest records until `size` more bytes fit. Returns how many bytes do."""
        if self._room() >= size:
            return size
        running = {id for (id,) in self._database.rows("SELECT record FROM running_calls")}
        spare = [each.id for each in self.all() if each.id not in running and each.id not in needed]
        self._copies.drop_unused()
        while spare and self._room() < size:
            # Each round reads the whole store, so a long history goes a tenth at a time.
            self._drop([spare.pop() for _ in range(len(spare) // 10 + 1)])
        return min(size, self._room())

    def _room(self) -> int:
        return self._most_bytes - self._database.used_bytes()

    def _drop(self, ids: list[str]) -> None:
        self._database.run_many("DELETE FROM changes WHERE record = ?", zip(ids))
        self._database.run_many("DELETE FROM records WHERE id = ?", zip(ids))
        self._copies.drop_unused()
