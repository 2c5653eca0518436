import asyncio

import pytest

from generalist.core import (
    AssistantMessage,
    CallBegun,
    Reasoning,
    ReasoningDelta,
    Text,
    TextDelta,
    ToolCall,
    ToolResult,
)


class Model:
    """A provider that plays a script, and fails the test if it is sent an invalid history.

    A step is an answer, a call, a whole reply, an error to raise, a function of the request, or a
    list of stream items in which an error is raised and an `asyncio.Event` is waited for.
    """

    name = "scripted"

    def __init__(self, *steps, model="one"):
        self.steps, self.model = list(steps), model
        self.requests, self.items_taken, self.closed = [], 0, False

    async def stream(self, request):
        self.check_pairing(request.messages)
        self.requests.append(request)
        step = self.steps.pop(0)
        for item in self._items(step(request) if callable(step) else step):
            await asyncio.sleep(0)
            self.items_taken += 1
            if isinstance(item, Exception):
                raise item
            if isinstance(item, asyncio.Event):
                await item.wait()
            else:
                yield item

    async def aclose(self):
        self.closed = True

    @staticmethod
    def check_pairing(messages):
        waiting = []
        for message in messages:
            if isinstance(message, ToolResult):
                assert message.call_id == waiting.pop(0)
                assert message.text.strip()
            else:
                assert not waiting
                waiting = [call.id for call in getattr(message, "calls", ())]
        assert not waiting

    @staticmethod
    def _items(step):
        if isinstance(step, list | Exception):
            return step if isinstance(step, list) else [step]
        if not isinstance(step, AssistantMessage):
            step = AssistantMessage((step if isinstance(step, ToolCall) else Text(step),))
        deltas = {Text: TextDelta, Reasoning: ReasoningDelta}
        return [
            *(
                CallBegun(block.name)
                if isinstance(block, ToolCall)
                else deltas[type(block)](block.text)
                for block in step.content
            ),
            step,
        ]


class Events(list):
    def __call__(self, event):
        self.append(event)

    def of(self, kind):
        return [event for event in self if isinstance(event, kind)]


@pytest.fixture(scope="session")
def model():
    return Model


@pytest.fixture
def events():
    return Events()
