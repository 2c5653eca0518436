import pytest

from generalist.conformance._checking.command import main
from generalist.conformance._checking.playing import schedule_of
from generalist.conformance._checking.subject import TARGETS, first_mistake


@pytest.mark.parametrize(
    ("model", "schedule", "complaint"),
    [
        (
            "Runtime",
            '[["nope"]]',
            'is ["nope"]. It must be a list that starts with one of "prompt"',
        ),
        ("Runtime", '[["dispose"]]', "starts with one of"),
        ("Runtime", '["reply", "text"]', "It must be a list"),
        ("Runtime", "[[]]", "It must be a list"),
        ("Runtime", '[["prompt"], ["reply", "txet"]]', 'Argument 1 of reply must be one of "text"'),
        ("Runtime", '[["reply"]]', "reply takes 1 argument(s), not 0"),
        ("Runtime", '[["settle", 1, 2]]', "settle takes 0 or 1 argument(s), not 2"),
        ("Runtime", '[["settle", 1.0]]', "a whole number from 0 to 9999"),
        ("Memory", '[["restart", 1]]', "one of true, false"),
        ("ArchiveScope", '[["restart", "c"]]', 'one of "global", "a", "b"'),
        ("Memory", "[[", "Give a seed, or a JSON list"),
    ],
)
def test_a_mistyped_schedule_is_refused_in_one_line(capsys, model, schedule, complaint):
    with pytest.raises(SystemExit, match="2"):
        main(["--only", model, "--replay", schedule])
    [line] = capsys.readouterr().err.splitlines()
    assert complaint in line


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_generated_schedules_can_be_replayed_and_use_every_move(target):
    subject = target.subject
    entries = [entry for seed in range(200) for entry in schedule_of(subject, seed)]
    assert first_mistake(subject.moves, entries) is None
    assert {entry[0] for entry in entries} == subject.moves.keys()
