from hypothesis import given
from hypothesis import strategies as st

from generalist.core import (
    AssistantMessage,
    ConversationOpened,
    Reasoning,
    ReasoningDelta,
    ReplyCommitted,
    ReplyDiscarded,
    RequestStarted,
    Text,
    TextDelta,
)
from generalist.tui._dialogs.reasoning import ReasoningDialog
from generalist.tui._reasoning_log import ReasoningLog

STARTED = RequestStarted("scripted", "one")


def reply(thought):
    return AssistantMessage((Reasoning(thought, {"signature": "SIGNED"}), Text("ANSWER")))


async def test_it_is_live_and_says_what_became_of_each_request(show):
    log = ReasoningLog()
    async with show(ReasoningDialog(log)) as app:
        await app.sees("No request has been made yet")
        for event in (STARTED, ReasoningDelta("hm\x1b[2J"), TextDelta("ANSWER")):
            log.feed(event)
        await app.sees("hm␛[2J")
        assert "Request 1 of 1 · live" in app.text
        assert "ANSWER" not in app.text
        for event in (ReplyDiscarded("cut"), STARTED, ReplyCommitted(reply(""))):
            log.feed(event)
        await app.sees("supplied no reasoning for this request")
        assert "SIGNED" not in app.text
        await app.keys("left", "left")
        await app.sees("Request 1 of 2 · uncommitted")
        await app.keys("right")
        await app.sees("Request 2 of 2")


async def test_it_follows_until_the_user_scrolls_back(show):
    log = ReasoningLog()
    log.feed(STARTED)
    log.feed(ReasoningDelta("".join(f"step {n}.\n" for n in range(100))))
    async with show(ReasoningDialog(log)) as app:
        await app.sees("step 99.")
        await app.keys("home")
        log.feed(STARTED)
        await app.sees("Request 1 of 2")
        assert "step 0." in app.text


async def test_it_shows_the_latest_requests_of_an_opened_conversation(show):
    log = ReasoningLog()
    log.feed(ConversationOpened("id", tuple(reply(f"thought {n}") for n in range(1, 501))))
    assert len(log.requests) == 100
    async with show(ReasoningDialog(log)) as app:
        assert "Request 500 of 500" in app.text
        assert "thought 500" in app.text


@given(st.lists(st.integers(0, 50_000), max_size=8))
def test_the_cap_keeps_both_ends_and_names_the_command(sizes):
    log, parts = ReasoningLog(), [chr(97 + n) * size for n, size in enumerate(sizes)]
    for event in (STARTED, *map(ReasoningDelta, parts)):
        log.feed(event)
    whole, kept = "".join(parts), log.requests[-1].text
    assert len(kept) <= 2**16
    assert (kept[:20_000], kept[-20_000:]) == (whole[:20_000], whole[-20_000:])
    assert ("/copy reasoning" in kept) == (len(whole) > 2**16) == (kept != whole)
