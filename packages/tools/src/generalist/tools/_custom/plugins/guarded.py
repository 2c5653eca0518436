"""An extension from another package, kept from taking the program down."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from generalist.core import (
    CommandError,
    Event,
    Extension,
    Message,
    Model,
    Notice,
    SlashCommand,
    StatefulTool,
    Tool,
    ToolCall,
    ToolContext,
    ToolError,
    ToolResult,
    TurnEnded,
    UserMessage,
)
from generalist.core._internal import JsonObject, Policy, Report, as_tool
from generalist.tools._custom.hooks.foreign import Broken, contained
from generalist.tools._custom.plugins.names import check_tool_name

_SECONDS_TO_CLOSE = 10


class Guarded(Extension):
    """A step that fails is reported once, and skipped. A failure in `before_tool` vetoes.

    If it fails to start, or to get ready for the policy, its tools are withdrawn.
    """

    def __init__(self, name: str, inner: Extension, warn: Callable[[str], None]) -> None:
        self._name = name
        self._inner = inner
        self._warn = warn
        self._failing: set[str] = set()
        self._reported: set[str] = set()
        self._started = False

    def tools(self) -> Sequence[Tool]:
        tools: list[Tool] = []
        if not self._failing & {"startup", "change_policy"}:
            with self._step("tools"):
                for candidate in self._inner.tools():
                    with self._step("tools"):
                        tools.append(_guard_tool(as_tool(candidate)))
        return tools

    def unavailable(self) -> Mapping[str, str]:
        with self._step("unavailable"):
            return {str(name): str(why) for name, why in self._inner.unavailable().items()}
        return {}

    def commands(self) -> Sequence[SlashCommand]:
        with self._step("commands"):
            return [self._guard_command(command) for command in self._inner.commands()]
        return ()

    def startup(self) -> Awaitable[None] | None:
        self._started = True
        with self._step("startup"):
            if work := self._inner.startup():
                return self._finish_startup(work)
        self._tools_changed_if("startup" in self._failing)
        return None

    async def change_policy(self, policy: Policy) -> None:
        failed_before = "change_policy" in self._failing
        with self._step("change_policy"):
            await self._inner.change_policy(policy)
        self._tools_changed_if(failed_before != ("change_policy" in self._failing))

    def instructions(self, window: int) -> str:
        with self._step("instructions"):
            return str(self._inner.instructions(window) or "")
        return ""

    async def turn_started(self, prompt: UserMessage | None) -> UserMessage | None:
        with self._step("turn_started"):
            return await self._inner.turn_started(prompt)
        return None

    async def turn_ended(self, end: TurnEnded, messages: Sequence[Message]) -> None:
        with self._step("turn_ended"):
            await self._inner.turn_ended(end, messages)

    async def before_tool(self, call: ToolCall) -> str | None:
        try:
            with contained():
                return await self._inner.before_tool(call)
        except Broken as error:
            return f"The extension {self._name} failed in before_tool(): {error}."

    async def after_tool(self, call: ToolCall, result: ToolResult) -> None:
        with self._step("after_tool"):
            await self._inner.after_tool(call, result)

    async def briefing(self, model: Model, view: Sequence[Message]) -> UserMessage | None:
        with self._step("briefing"):
            return await self._inner.briefing(model, view)
        return None

    async def watch(self, call: ToolCall, model: Model) -> Report | None:
        with self._step("watch"):
            if report := await self._inner.watch(call, model):
                return partial(self._text_of, "watch", report)
        return None

    async def reminder(self) -> str:
        return await self._text_of("reminder", lambda: self._inner.reminder())

    async def after_compaction(self) -> str:
        return await self._text_of("after_compaction", lambda: self._inner.after_compaction())

    def shape(self, call: ToolCall, text: str) -> str:
        with self._step("shape"):
            if not isinstance(shaped := self._inner.shape(call, text), str):
                raise Broken("it returned no text")
            return shaped
        return text

    async def aclose(self) -> None:
        with self._step("aclose"):
            async with asyncio.timeout(_SECONDS_TO_CLOSE):
                await self._inner.aclose()

    async def _text_of(self, step: str, ask: Callable[[], Awaitable[str]]) -> str:
        with self._step(step):
            return str(await ask() or "")
        return ""

    async def _finish_startup(self, work: Awaitable[None]) -> None:
        with self._step("startup"):
            await work
        self._tools_changed_if("startup" in self._failing)

    def _tools_changed_if(self, changed: bool) -> None:
        if changed and self.host:
            self.host.tools_changed()

    def _guard_command(self, command: SlashCommand) -> SlashCommand:
        if not command.usage.startswith("/"):
            raise Broken(f"the usage {command.usage!r} must start with a slash")

        async def run(argument: str) -> Event | UserMessage | str | None:
            try:
                with contained():
                    return await command.run(argument)
            except Broken as error:
                raise CommandError(str(error)) from None

        def suggest() -> list[str]:
            with self._step("suggest"):
                return list(map(str, command.suggest())) if command.suggest else []
            return []

        return replace(command, run=run, suggest=command.suggest and suggest)

    @contextmanager
    def _step(self, step: str) -> Iterator[None]:
        self._failing.discard(step)
        try:
            with contained():
                self._inner.host = self.host
                yield
        except Broken as error:
            self._failing.add(step)
            self._report(f"The extension {self._name} failed in {step}(): {error}.")

    def _report(self, text: str) -> None:
        if text in self._reported:
            return
        self._reported.add(text)
        if self._started and self.host:
            self.host.emit(Notice(text, "warning"))
        else:
            self._warn(text)


class _GuardedTool:
    def __init__(self, inner: Tool) -> None:
        self.spec = inner.spec
        self._inner = inner

    def validate(self, arguments: JsonObject) -> None:
        with _as_tool_error():
            self._inner.validate(arguments)

    async def run(self, arguments: JsonObject, context: ToolContext) -> object:
        with _as_tool_error():
            return await self._inner.run(arguments, context)


def _guard_tool(tool: Tool) -> Tool:
    check_tool_name(tool.spec.name)
    json.dumps(tool.spec.parameters)  # or every request would fail
    return tool if isinstance(tool, StatefulTool) else _GuardedTool(tool)


@contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        with contained():
            yield
    except Broken as error:
        cause = error.__cause__
        raise (cause if isinstance(cause, ToolError) else ToolError(str(error))) from None
