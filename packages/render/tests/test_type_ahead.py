from hypothesis import given
from hypothesis import strategies as st

from generalist.core import Decision
from generalist.render._internal import TypeAheadGuard


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


STEPS = st.lists(
    st.tuples(
        st.sampled_from(["question_shown", "question_hidden", "typed", "draft_sent"]),
        st.integers(0, 16).map(lambda eighths: eighths / 8),
    )
)


@given(STEPS)
def test_a_key_answers_exactly_when_the_question_was_read_and_typing_has_rested(steps):
    clock = Clock()
    guard = TypeAheadGuard(clock)
    latest = {}
    for step, seconds in steps:
        getattr(guard, step)()
        latest[step] = clock.now
        if step == "question_hidden":
            latest.pop("question_shown", None)
        elif step == "draft_sent":
            latest.pop("typed", None)
        clock.now += seconds
        was_read = "question_shown" in latest and clock.now - latest["question_shown"] >= 0.3
        has_rested = "typed" not in latest or clock.now - latest["typed"] >= 1.5
        assert guard.accepts() == (was_read and has_rested) == (guard.seconds_to_wait == 0)
        assert guard.is_waiting_for_pause != has_rested


def test_a_key_counts_from_when_it_was_pressed():
    clock = Clock()
    guard = TypeAheadGuard(clock)
    guard.question_shown()
    clock.now = 10
    assert guard.accepts()
    assert not guard.accepts(pressed_at=0.1)


def test_an_earlier_key_never_shortens_the_wait():
    guard = TypeAheadGuard(Clock())
    guard.question_shown()
    guard.typed()
    guard.typed(at=-60)
    assert guard.ready_at == 1.5


def test_a_letter_that_decides_more_must_stay_alone_for_longer():
    guard = TypeAheadGuard()
    assert guard.hold_letter("y", Decision.ALLOW_ONCE) == 0.5
    assert guard.hold_letter("A", Decision.ALLOW_ALWAYS) == 1
    assert [guard.release_letter(), guard.release_letter()] == ["A", ""]
