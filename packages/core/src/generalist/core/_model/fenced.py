"""Tool calls for models that have no native ones."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace

from generalist.core._events import CallBegun, Notice, Progress, ReasoningDelta, TextDelta
from generalist.core._messages import (
    AssistantMessage,
    Block,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from generalist.core._model import fenced_prompts as prompts
from generalist.core._model.fences import FenceReader
from generalist.core._model.limits import ReplyMeter
from generalist.core._model.provider import Provider, Request, StreamItem
from generalist.core._text.fencing import in_fence
from generalist.core._tools.tool import ToolSpec

_TINY_WINDOW = 8_192


class FencedProvider:
    """Wraps a provider, so that a fenced Python block in a reply is a call to `python`.

    The reply ends at the closing fence, because weak models go on to invent the output. Any other
    tool is called by a block that is named after it and holds its arguments as JSON.

    A model whose `window` is 8,192 tokens or fewer is not told of the functions that scripts have.
    Models that small misuse them, and do better with plain Python.
    """

    def __init__(self, provider: Provider, *, window: int | None = None) -> None:
        self._provider = provider
        self._is_tiny = window is not None and window <= _TINY_WINDOW

    @property
    def name(self) -> str:
        return self._provider.name

    @property
    def model(self) -> str:
        return self._provider.model

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        draft = _Draft(request)
        plain = _in_plain_text(request, self._is_tiny)
        async with aclosing(self._provider.stream(plain)) as stream:
            async for item in stream:
                for shown in draft.take(item):
                    yield shown
                if draft.complete:
                    break
        if draft.complete:
            yield draft.reply()

    async def aclose(self) -> None:
        await self._provider.aclose()


class _Draft:
    def __init__(self, request: Request) -> None:
        self._reader = FenceReader({spec.name for spec in request.tools})
        self._meter = ReplyMeter(request.limits)
        self._prose: list[str] = []
        self._thoughts: list[str] = []
        self._streamed = False
        self._usage: Usage | None = None
        self._whole: AssistantMessage | None = None

    @property
    def complete(self) -> bool:
        return self._reader.closed or self._whole is not None

    def take(self, item: StreamItem) -> list[StreamItem]:
        """Returns what to show for this item."""
        had_call = self._reader.tool
        if isinstance(item, Progress | Notice):
            return [item]
        if isinstance(item, Usage):
            self._usage = item
            return []
        if isinstance(item, CallBegun):
            return []
        if isinstance(item, AssistantMessage):
            self._whole = item
            prose = self._reader.feed("" if self._streamed else item.text) + self._reader.finish()
        else:
            self._meter.count_text(item.text)
            if isinstance(item, ReasoningDelta):
                self._thoughts.append(item.text)
                return [item]
            self._streamed = True
            prose = self._reader.feed(item.text)
        self._prose.append(prose)
        shown: list[StreamItem] = [TextDelta(prose)] if prose else []
        if self._reader.tool and not had_call:
            shown.append(CallBegun(self._reader.tool))
        return shown

    def reply(self) -> AssistantMessage:
        thought = Reasoning("".join(self._thoughts))
        whole = self._whole or AssistantMessage((thought,), usage=self._usage)
        content: list[Block] = [Reasoning(whole.reasoning)] if whole.reasoning else []
        if prose := "".join(self._prose):
            content.append(Text(prose))
        if self._reader.tool:
            content.append(_call(self._reader.tool, self._reader.body, self._reader.closed))
        # A limit reached after the closing fence cut nothing that is kept.
        stop = "end" if self._reader.closed and whole.stop == "length" else whole.stop
        return replace(whole, content=tuple(content), stop=stop)


def _call(name: str, body: str, closed: bool) -> ToolCall:
    unclosed = None if closed else "the block has no closing fence"
    if name == "python":
        return ToolCall("", name, {"code": body}, unclosed)
    try:
        arguments = json.loads(body)
    except (ValueError, RecursionError):
        arguments = None
    if isinstance(arguments, dict):
        return ToolCall("", name, arguments, unclosed)
    return ToolCall("", name, {}, "the block must hold one JSON object")


def _in_plain_text(request: Request, is_tiny: bool) -> Request:
    instructions = (_instructions(spec, is_tiny) for spec in request.tools)
    system = "\n\n".join(filter(None, [request.system, *instructions]))
    messages = tuple(_plain(message, is_tiny) for message in request.messages)
    if is_tiny and any(spec.name == "python" for spec in request.tools):
        messages = (*_examples(), *messages)
    return replace(request, system=system, messages=messages, tools=())


def _examples() -> Iterator[Message]:
    for task, code, output, answer in prompts.TINY_EXAMPLES:
        yield UserMessage(task)
        yield AssistantMessage((Text(in_fence(code, "python")),))
        yield UserMessage(prompts.WHAT_NEXT.format(output=output))
        yield AssistantMessage((Text(answer),))


def _instructions(spec: ToolSpec, is_tiny: bool) -> str:
    if spec.name == "python":
        return prompts.TINY_RULE if is_tiny else f"{spec.description}\n\n{prompts.HOW_TO_CALL}"
    schema = json.dumps(spec.parameters)
    return f"A ```{spec.name} block that holds JSON ({schema}) does this: {spec.description}"


def _plain(message: Message, is_tiny: bool) -> Message:
    if isinstance(message, ToolResult) and message.outcome in ("ok", "error") and is_tiny:
        form = prompts.WHAT_NEXT if message.outcome == "ok" else prompts.WHAT_FAILED
        return UserMessage(form.format(output=message.text.rstrip()), images=message.images)
    if isinstance(message, ToolResult):
        heading = "Output" if message.outcome == "ok" else "It did not succeed"
        return UserMessage(f"{heading}:\n{message.text}", images=message.images)
    if isinstance(message, UserMessage) and message.author == "host":
        # Small models copy the usual tags into their answers.
        return replace(message, text=f"(From the program: {message.text})", author="user")
    if isinstance(message, AssistantMessage):
        prose = message.text
        if message.calls and prose and not prose.endswith("\n"):
            prose += "\n"
        return AssistantMessage((Text(prose + "\n".join(map(_block, message.calls))),))
    return message


def _block(call: ToolCall) -> str:
    code = call.arguments.get("code")
    body = code if call.name == "python" and isinstance(code, str) else json.dumps(call.arguments)
    return in_fence(body, call.name)
