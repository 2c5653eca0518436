import pytest
from hypothesis import given
from hypothesis import strategies as st

from generalist.conformance._checking.diagnosis import shrink
from generalist.conformance._checking.subject import Step
from generalist.conformance._checking.tlc import CheckFailed, explore
from generalist.conformance._checking.validation import Rejection, notation, validate


def fill(amount, level):
    return Step("Fill", (amount,), {"level": level})


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.tlc
def test_each_trace_of_a_batch_gets_its_own_verdict(specs):
    edit(specs / "Tank.tla", "Bounded == level <= 5", "Bounded == level <= 3")
    mismatched = [fill(1, 1), fill(1, 3), fill(1, 4)]
    traces = [[fill(2, 2), fill(2, 4), fill(1, 5)], [fill(1, 1)], mismatched, [], [fill(4, 4)]]
    verdicts = validate(specs, "Tank", traces)
    assert verdicts == [Rejection(2, "Bounded"), None, Rejection(2), None, Rejection(1, "Bounded")]
    assert "level = 3    (was 1)" in verdicts[2].report(mismatched)


@pytest.mark.tlc
@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        ("TankTrace.tla", "TraceInit ==", "TraceInit = =", "Parse Error"),
        ("TankTrace.tla", "state.level", "state.depth", "depth"),
        ("TankTrace.cfg", "Report", "", "Is Report in"),
    ],
)
def test_a_failure_of_tlc_is_not_a_rejection(specs, file, old, new, complaint):
    edit(specs / "traces" / file, old, new)
    with pytest.raises(CheckFailed, match=complaint):
        validate(specs, "Tank", [[fill(1, 1)]])


@pytest.mark.tlc
def test_a_model_that_breaks_its_invariant_fails_with_the_behaviour(specs):
    edit(specs / "Tank.tla", "amount <= 5", "amount <= 6")
    with pytest.raises(CheckFailed, match=r"(?s)Bounded is violated.*level = 6"):
        explore(specs, "Tank.cfg", brief=True)


def test_values_are_written_in_one_order():
    value = {"b": (True, 1, 'a"b'), "a": frozenset({2, 1}), "c": {}}
    assert notation(value) == '[a |-> {1, 2}, b |-> <<TRUE, 1, "a\\"b">>, c |-> <<>>]'


@given(st.data(), st.integers(0, 40))
def test_shrinking_keeps_only_what_the_failure_needs(data, length):
    needed = {entry for entry in range(length) if data.draw(st.booleans())}

    def first_failing(candidates):
        return next((i for i, each in enumerate(candidates) if needed <= set(each)), None)

    assert shrink(list(range(length)), first_failing) == sorted(needed)
