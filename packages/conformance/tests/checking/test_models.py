"""The real models can fail, with no help from the invariants in Python."""

import json
import shutil
from pathlib import Path

import pytest

from generalist.conformance._checking.command import main
from generalist.conformance._checking.subject import Target
from generalist.conformance._checking.tlc import CheckFailed, explore

pytestmark = pytest.mark.tlc

SPECS = Path(__file__).parents[4] / "specs"
SCRIPT = [["prompt"], ["settle"], ["reply", "script"], ["settle"], ["answer", "allow_once"]]


@pytest.mark.parametrize(
    ("fault", "schedule", "step"),
    [
        ("a script's grant that covers its calls", SCRIPT, 'DecideByRule("plain", TRUE)'),
        ("a prompt shown before it is on disk", [["prompt"]], "Show(1)"),
    ],
)
def test_tlc_alone_catches_a_fault(monkeypatch, capsys, fault, schedule, step):
    monkeypatch.syspath_prepend(Path(__file__).parent / "toy")
    targets = [Target("Runtime", "unguarded:UNGUARDED", SPECS)]
    replay = ["--only", "Runtime", "--replay", json.dumps(schedule)]
    assert main(replay, targets) == 0
    assert main([*replay, "--fault", fault], targets) == 1
    assert f"{step}, does not match the model" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("model", "old", "new", "broken"),
    [
        (
            "ArchiveScope",
            "EndCall /\\ sent' = {}",
            "EndCall /\\ sent' = Matches(call)",
            "OnlyDisclosuresAreSent",
        ),
        ("ArchiveScope", "sent' = Disclosed", "sent' = Matches(call)", "OnlyDisclosuresAreSent"),
        ("Runtime", '@ \\/ gate.answer = "script"', "@ \\/ allowed", "NothingRunsWithoutItsGrant"),
    ],
)
def test_a_property_catches_a_leak_in_its_model(tmp_path, model, old, new, broken):
    path = shutil.copytree(SPECS, tmp_path / "specs") / f"{model}.tla"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(CheckFailed, match=f"{broken} is violated"):
        explore(path.parent, f"{model}.quick.cfg", brief=True)
