"""Reasoning takes room in the window exactly when it is sent back."""

import pytest

from generalist.core import AssistantMessage, Conversation, Reasoning, Text, Usage, UserMessage

THOUGHT = "x" * 4_000
SIGNED = {"signature": "s"}


def after(*content, usage=None):
    return Conversation([UserMessage("Hi"), AssistantMessage(content, usage=usage)])


@pytest.mark.parametrize(
    ("conversation", "tokens"),
    [
        (after(Reasoning(THOUGHT, SIGNED), Text("Yes.")), 1_000),
        (after(Reasoning(THOUGHT, SIGNED), Text("Yes."), usage=Usage(500, 900)), 1_500),
        (after(Reasoning("A summary.", SIGNED), Text("Yes."), usage=Usage(500, 3_000)), 3_500),
        (after(Reasoning(THOUGHT), Text("Yes."), usage=Usage(500, 1_000)), 500),
        (after(Reasoning(THOUGHT, SIGNED), usage=Usage(500, 1_000)), 500),
    ],
    ids=["sent", "after a count", "encrypted", "not sent", "led to nothing"],
)
def test_the_size_of_the_next_request(conversation, tokens):
    assert conversation.tokens() == pytest.approx(tokens, abs=15)


def test_reasoning_of_an_earlier_epoch_takes_no_room():
    conversation = after(Reasoning(THOUGHT, SIGNED), Text("Yes."), usage=Usage(500, 1_000))
    conversation.enter_epoch("another model")
    assert conversation.tokens() < 20
