import sqlite3
from contextlib import closing

import pytest

from generalist.host.sqlite import NewerDatabase, open_database

FIRST = ["CREATE TABLE notes (text)", "INSERT INTO notes VALUES ('kept')"]
SECOND = ["ALTER TABLE notes ADD COLUMN stars DEFAULT 1"]


def notes(path, migrations):
    with closing(open_database(path, migrations, timeout=1)) as database:
        return database.execute("SELECT * FROM notes").fetchall()


def test_each_migration_runs_once_and_a_newer_file_is_left_alone(tmp_path):
    path = tmp_path / "folder/notes.sqlite"
    assert notes(path, [FIRST]) == [("kept",)]
    assert notes(path, [FIRST, SECOND]) == [("kept", 1)]
    assert path.stat().st_mode & 0o777 == 0o600
    before = path.read_bytes()
    with pytest.raises(NewerDatabase):
        notes(path, [FIRST])
    assert path.read_bytes() == before


def test_a_failed_migration_changes_nothing(tmp_path):
    path = tmp_path / "notes.sqlite"
    notes(path, [FIRST])
    with pytest.raises(sqlite3.Error):
        notes(path, [FIRST, [*SECOND, "nonsense"]])
    assert notes(path, [FIRST]) == [("kept",)]
