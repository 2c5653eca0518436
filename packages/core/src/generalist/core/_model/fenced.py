"""Tool calls for models that have no native ones."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from generalist.core._events import CallBegun, Notice, Progress, ReasoningDelta, TextDelta
from generalist.core._messages import (
    AssistantMessage,
    Block,
    Reasoning,
    Text,
    ToolCall,
    Usage,
)
from generalist.core._model import examples
from generalist.core._model import fenced_prompts as prompts
from generalist.core._model.fenced_request import in_plain_text
from generalist.core._model.fences import FenceReader
from generalist.core._model.limits import ReplyMeter
from generalist.core._model.provider import Provider, Request, StreamItem
from generalist.core._model.turn_history import latest_prompt

_TINY_WINDOW = 8_192
# Only the words just before a block say what it is there for.
_INTRODUCTION = 120
_WITHHELD = Notice("That code did not run, as you seem to want to read it. To have it run, say so.")


class FencedProvider:
    """Wraps a provider, so that a fenced Python block in a reply is a call to `python`.

    The reply ends at the closing fence, because weak models go on to invent the output. Any other
    tool is called by a block that is named after it and holds its arguments as JSON. A block is
    only text if it is called an example, or if the user asked for code to read.

    A model whose `window` is 8,192 tokens or fewer is not told of the functions that scripts have.
    Models that small misuse them, and do better with plain Python. One that `is_small` gets
    example turns, and is told its task again after each script.
    """

    def __init__(
        self, provider: Provider, *, window: int | None = None, is_small: bool = False
    ) -> None:
        self._provider = provider
        self._style = prompts.SMALL if is_small else prompts.FULL
        if window is not None and window <= _TINY_WINDOW:
            self._style = prompts.TINY

    @property
    def name(self) -> str:
        return self._provider.name

    @property
    def model(self) -> str:
        return self._provider.model

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        draft = _Draft(request)
        plain = in_plain_text(request, self._style)
        async with aclosing(self._provider.stream(plain)) as stream:
            async for item in stream:
                for shown in draft.take(item):
                    yield shown
                if draft.complete:
                    break
        if draft.has_withheld:
            yield _WITHHELD
        if draft.complete:
            yield draft.reply()

    async def aclose(self) -> None:
        await self._provider.aclose()


class _Draft:
    def __init__(self, request: Request) -> None:
        self._reader = FenceReader({spec.name for spec in request.tools}, self._is_example)
        self._prompt = latest_prompt(request.messages)
        self._has_example = False
        self.has_withheld = False
        """Whether a block was kept from running because of what the user asked."""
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
        already_said = len(self._prose)
        if isinstance(item, Progress | Notice):
            return [item]
        if isinstance(item, Usage):
            self._usage = item
            return []
        if isinstance(item, CallBegun):
            return []
        if isinstance(item, AssistantMessage):
            self._whole = item
            self._feed("" if self._streamed else item.text)
            self._prose.append(self._reader.finish())
        else:
            self._meter.count_text(item.text)
            if isinstance(item, ReasoningDelta):
                self._thoughts.append(item.text)
                return [item]
            self._streamed = True
            self._feed(item.text)
        prose = "".join(self._prose[already_said:])
        shown: list[StreamItem] = [TextDelta(prose)] if prose else []
        if self._reader.tool and not had_call:
            shown.append(CallBegun(self._reader.tool))
        return shown

    def _feed(self, text: str) -> None:
        # A block is judged by the prose before it, so that must be taken in first.
        for line in text.splitlines(keepends=True):
            self._prose.append(self._reader.feed(line))

    def _is_example(self, code: str) -> bool:
        """What follows one example belongs to the same answer."""
        introduction = "".join(self._prose).rstrip().rpartition("\n")[2][-_INTRODUCTION:]
        self.has_withheld |= not examples.may_run(code, self._prompt)
        self._has_example |= self.has_withheld or examples.is_called_an_example(introduction)
        return self._has_example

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
