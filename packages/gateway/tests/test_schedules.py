"""When schedules fall due. No worker runs here, so the tests choose the time."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from generalist.core import ConfigError
from generalist.gateway import JobRequest, Schedules, SessionSettings

PARIS = ZoneInfo("Europe/Paris")


@pytest.fixture
def add(jobs, tmp_path):
    request = JobRequest("x", tmp_path, SessionSettings())
    return lambda when: Schedules(jobs).add(when, "Europe/Paris", request, tmp_path)


def runs_on(jobs, schedule, month, day):
    """The local times at which a job is queued, when DBOS ticks every half hour of a day."""
    midnight = datetime(2099, month, day, tzinfo=PARIS).astimezone(UTC)
    times = []
    for now in (midnight + timedelta(minutes=30 * step) for step in range(12)):
        if job := Schedules(jobs).run_due(schedule, now - timedelta(seconds=1), now):
            jobs.cancel(job.id)
            times.append(f"{now.astimezone(PARIS):%H:%M}")
    return times


def test_a_time_that_the_clocks_skip_or_repeat_runs_once(jobs, add):
    nightly = add("30 2 * * *")
    assert runs_on(jobs, nightly, 3, 29) == ["03:00"]
    assert runs_on(jobs, nightly, 10, 25) == ["02:30"]


def test_an_hourly_schedule_runs_every_real_hour(jobs, add):
    assert runs_on(jobs, add("@hourly"), 10, 25)[1:5] == ["01:00", "02:00", "02:00", "03:00"]


def test_missed_runs_become_one_and_none_overlaps(jobs, add):
    schedule = add("* * * * *")
    schedules = Schedules(jobs)
    later = schedule.since + timedelta(days=365)

    first = schedules.run_due(schedule, schedule.since, later)
    schedules.run_due(schedule, later, later + timedelta(minutes=5))
    assert [job.id for job in jobs.list()] == [first.id]

    jobs.cancel(first.id)
    schedules.run_due(schedule, schedule.since, later)
    assert len(jobs.list()) == 1
    schedules.run_due(schedule, later, later + timedelta(minutes=6))
    assert len(jobs.list()) == 2


def test_nothing_is_due_while_paused(jobs, add):
    schedules = Schedules(jobs)
    paused = schedules.pause(add("* * * * *"))
    assert schedules.run_due(paused, paused.since, paused.since + timedelta(days=1)) is None


FIELD = st.sampled_from(
    ["*", "0", "5", "31", "60", "*/0", "*/7", "1-5", "5-1", "L", "r", "mon", "?"]
)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(FIELD | st.text("*/,-#LW019", max_size=4), min_size=4, max_size=6).map(" ".join))
def test_any_expression_is_refused_or_has_a_next_time(jobs, add, when):
    try:
        schedule = add(when)
    except ConfigError:
        return
    assert Schedules(jobs).describe(schedule)["next"]
