import pytest

from generalist.conformance._runtime.invariants import check
from generalist.conformance._runtime.record import (
    Exited,
    Ran,
    Shown,
    Started,
    WriteFailed,
)
from generalist.conformance._runtime.schedules import generate
from generalist.conformance._runtime.world import run

SETTLE = ["settle"]


def facts(schedule, kind):
    record = run(schedule)
    check(record)
    return [seen.fact for seen in record if isinstance(seen.fact, kind)]


@pytest.mark.parametrize("seed", range(10))
def test_a_schedule_replays_exactly(seed):
    def outline():  # without the texts that name the temporary folder
        record = run(generate(seed))
        return [(type(s.fact.event if type(s.fact) is Shown else s.fact), s.state) for s in record]

    assert outline() == outline()


def test_a_crashed_process_writes_nothing_more():
    running = [["prompt"], SETTLE, ["reply", "call"], SETTLE, ["answer", "allow_once"], SETTLE]
    _, ran, reopened = facts([*running, ["crash"]], Started | Ran)
    assert reopened.entries[-1].calls[0].id == ran.call_id
    assert [result.outcome for result in reopened.repairs] == ["interrupted"]


@pytest.mark.parametrize(("percent", "how"), [(50, "continued"), (100, "recovered")])
def test_a_torn_line_counts_only_if_it_is_whole(percent, how):
    assert facts([["prompt"], SETTLE, ["follow_up"], ["tear", percent]], Started)[-1].how == how


@pytest.mark.parametrize("error", ["full", "unsynced", "folder_unsynced"])
def test_each_disk_error_reaches_the_journal(error):
    seen = facts([["prompt"], ["exit"], ["outage", error, 200]], WriteFailed | Exited)
    assert (seen[0], seen[-1]) == (WriteFailed(), Exited(saved=False))
