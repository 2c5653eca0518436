"""What version 1 stored must open in every later release."""

import base64
import json
import pickle
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from generalist.core import StorageError
from generalist.gateway import JobRequest, Jobs, Seat

STORED = {
    "version": 1,
    "prompt": "é",
    "folder": "/project",
    "seat": {"policy": "lockdown", "allow": [], "deny": ["bash"], "hide": [], "disabled": []},
    "origin": "submit",
    "timeout": 60,
    "deliver": "",
}


def test_a_request_is_written_and_read_as_version_1():
    request = JobRequest("é", Path("/project"), Seat(policy="lockdown", deny=["bash"]), timeout=60)
    assert json.loads(request.to_json()) == STORED
    assert JobRequest.from_json(json.dumps(STORED)) == request


@pytest.mark.parametrize("change", [{"version": 2}, {"unknown": 1}, {"seat": {"fence": "high"}}])
def test_one_that_is_not_wholly_understood_is_refused(change):
    with pytest.raises(StorageError):
        JobRequest.from_json(json.dumps(STORED | change))


def test_a_pickle_in_the_store_is_never_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "loaded",)

    with closing(Jobs(tmp_path)) as jobs:
        jobs.submit(JobRequest("x", tmp_path, Seat()))
        with closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as database, database:
            pickled = base64.b64encode(pickle.dumps(Marker())).decode()
            change = "UPDATE workflow_status SET serialization = 'py_pickle', output = ?"
            database.execute(change, [pickled])
        with suppress(StorageError):
            jobs.list()
    assert not (tmp_path / "loaded").exists()
