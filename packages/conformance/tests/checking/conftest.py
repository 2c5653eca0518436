import shutil
from pathlib import Path

import pytest

from generalist.conformance._checking.command import main
from generalist.conformance._checking.subject import Target

TOY = Path(__file__).parent / "toy"
ROOT = Path(__file__).parents[4]


@pytest.fixture
def specs(tmp_path):
    folder = shutil.copytree(TOY / "specs", tmp_path / "specs")
    shutil.copy(ROOT / "specs/traces/Following.tla", folder / "traces")
    return folder


@pytest.fixture
def check(specs, monkeypatch, capsys):
    """Run the command on the toy subject, for its status and output."""
    monkeypatch.syspath_prepend(TOY)

    def check(*arguments, subject="SOUND"):
        status = main(arguments, [Target("Tank", f"toy_subjects:{subject}", specs)])
        return status, capsys.readouterr().out

    return check
