"""The provider contract, as far as it holds for a model that follows no script."""

import base64
import io
import json
import os
import subprocess
import sysconfig
from contextlib import aclosing
from itertools import pairwise
from pathlib import Path

import PIL.Image
import pytest

from generalist.core import (
    Agent,
    AssistantMessage,
    ContextOverflow,
    Image,
    Request,
    RetryPolicy,
    Text,
    TextDelta,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)

pytestmark = pytest.mark.live

GENERALIST = Path(sysconfig.get_path("scripts"), "generalist")
LOCAL = ["ollama-chat", "ollama-responses", "ollama-messages", "llamacpp"]
SMALL, WINDOW = "smollm2-360m-tools", 2048
CAPITAL = UserMessage("What is the capital of France? Answer in one word.")
ESSAY = UserMessage("Write a long essay about the sea.")
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("weather", "The weather in a city.", CITY)


def example(city, weather):
    """A round that some other provider made. A small model needs a few to imitate."""
    call = ToolCall(f"functions.weather:{city}", "weather", {"city": city})
    return [
        UserMessage(f"What is the weather in {city}?"),
        AssistantMessage((call,)),
        ToolResult(call.id, weather),
        AssistantMessage((Text(f"It is {weather} in {city}."),)),
    ]


EXAMPLES = [*example("Rome", "sunny"), *example("Oslo", "snowy")]
PARIS = UserMessage("What is the weather in Paris?")


def cap(provider):
    """A hosted model needs room to reason, and a small one may never stop."""
    return 40 if provider.model == SMALL else 4000


async def ask(provider, *messages, **options):
    request = Request("", messages, **{"max_tokens": cap(provider)} | options)
    return [item async for item in provider.stream(request)]


async def test_text_and_usage(provider):
    *items, reply = await ask(provider, CAPITAL)
    assert "".join(item.text for item in items if isinstance(item, TextDelta)) == reply.text
    assert ("Paris" in reply.text, reply.stop) == (True, "end")
    assert min(reply.usage.input_tokens, reply.usage.output_tokens) > 0


async def test_length_stop(provider):
    assert (await ask(provider, ESSAY, max_tokens=16))[-1].stop == "length"


async def test_tool_round_trip_after_a_foreign_history(provider):
    reply = (await ask(provider, *EXAMPLES, PARIS, tools=(WEATHER,)))[-1]
    [call] = reply.calls
    assert (call.name, call.arguments, call.malformed) == ("weather", {"city": "Paris"}, None)

    history = [*EXAMPLES, PARIS, reply, ToolResult(call.id, "foggy")]
    assert "fog" in (await ask(provider, *history, tools=(WEATHER,)))[-1].text.lower()


@pytest.mark.parametrize("provider", LOCAL, indirect=True)
async def test_a_cut_call_never_runs(provider):
    reply = (await ask(provider, *EXAMPLES, PARIS, tools=(WEATHER,), max_tokens=17))[-1]
    assert reply.usage.output_tokens == 17
    assert all(call.malformed for call in reply.calls)


async def test_a_request_can_follow_a_cancelled_one(provider):
    async with aclosing(provider.stream(Request("", (ESSAY,)))) as stream:
        while not isinstance(await anext(stream), TextDelta):
            pass
    assert "Paris" in (await ask(provider, CAPITAL))[-1].text


async def test_a_lone_surrogate_breaks_no_request(provider):
    assert (await ask(provider, UserMessage(f"\udc80 {CAPITAL.text}")))[-1].text


async def test_an_image_is_seen_or_becomes_a_note(provider):
    file = io.BytesIO()
    PIL.Image.new("RGB", (64, 64), "red").save(file, "PNG")
    image = Image("red.png", "image/png", base64.b64encode(file.getvalue()).decode())
    agent = Agent(provider, max_tokens=cap(provider), retry=RetryPolicy(retries=0))
    assert (await agent.run(UserMessage("Name its colour.", images=(image,)))).answer
    assert "Paris" in (await agent.run(CAPITAL)).answer


async def test_the_model_is_listed(provider):
    assert any(name.startswith(provider.model) for name in await provider.list_models())


@pytest.mark.parametrize("provider", LOCAL, indirect=True)
async def test_the_real_window_is_discovered(provider, small_ollama):
    small_ollama.run("stop", SMALL)
    assert (await provider.window()).tokens == WINDOW


@pytest.mark.parametrize("provider", ["llamacpp"], indirect=True)
async def test_overflow(provider):
    with pytest.raises(ContextOverflow):
        await ask(provider, UserMessage("word " * WINDOW * 2))


@pytest.mark.parametrize("provider", ["ollama-chat"], indirect=True)
async def test_ollama_drops_what_does_not_fit_and_says_nothing(provider):
    old = [UserMessage("word " * WINDOW * 2), AssistantMessage((Text("Yes."),))]
    assert (await ask(provider, *old, CAPITAL))[-1].usage.input_tokens < 100


def test_compaction_acts_before_ollama_drops_a_message(small_ollama, tmp_path):
    options = ["--json", "--provider", "ollama", "--model", SMALL, "--tool-format", "fenced"]
    options += ["--max-turns", "1"]  # Otherwise each cut reply is continued, and fills the window.
    note = "Say OK. " + "The harbour was quiet and the boats were still. " * 20

    def turn(*more):
        """Its events, or none once it starts to compact: the summary is not under test."""
        events = []
        with subprocess.Popen(
            [GENERALIST, "run", *options, "--max-tokens", "16", *more, note],
            cwd=tmp_path,
            env=os.environ | {"OLLAMA_HOST": small_ollama.url},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            for event in map(json.loads, process.stdout):
                if event["type"] == "compaction_started":
                    process.terminate()
                    process.communicate()
                    return []
                events.append(event)
        assert process.returncode in (0, 3)  # Any script that it writes is denied.
        return events

    turns = [turn()]
    while events := turn("--continue"):
        turns.append(events)
        assert len(turns) * 200 < WINDOW

    sizes = [
        next(e["usage"]["input_tokens"] for e in events if e["type"] == "usage_reported")
        for events in turns
    ]
    # Ollama counts what it kept, so a prompt that grew by a whole note had lost nothing.
    assert len(sizes) > 1
    assert all(later - earlier >= 200 for earlier, later in pairwise(sizes))
    assert any("OLLAMA_CONTEXT_LENGTH" in event.get("text", "") for event in turns[0])
