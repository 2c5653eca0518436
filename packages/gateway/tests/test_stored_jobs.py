"""What version 1 stored must open in every later release."""

import json
from pathlib import Path

import pytest

from generalist.core import StorageError
from generalist.gateway import JobRequest, Seat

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
