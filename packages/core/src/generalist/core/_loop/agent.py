"""The agent loop: ask the model, run what it asks for, and repeat."""

import asyncio
import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any, Self

from generalist.core._events import (
    CallBegun,
    Event,
    EventListener,
    Notice,
    PromptCommitted,
    ReplyCommitted,
    ToolFinished,
    TurnEnded,
    TurnStarted,
)
from generalist.core._gate.gate import Gate
from generalist.core._log.conversation import Conversation
from generalist.core._loop.toolbox import Toolbox
from generalist.core._messages import AssistantMessage, ToolResult, UserMessage
from generalist.core._model.limits import ReplyLimits
from generalist.core._model.provider import Provider, Request
from generalist.core._model.replies import RetryPolicy, fetch_reply
from generalist.core._text.shaping import well_formed
from generalist.core._tools.tool import Tool

_MOST_CUTS = 4


class Agent:
    """A model, its tools and one conversation. Closing it closes the provider and the tools.

    The default `gate` has nobody to ask, so it denies every call.
    """

    def __init__(
        self,
        provider: Provider,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        *,
        gate: Gate | None = None,
        system: str = "",
        conversation: Conversation | None = None,
        max_iterations: int = 200,
        max_tokens: int | None = None,
        context_window: int = 128_000,
        limits: ReplyLimits | None = None,
        retry: RetryPolicy | None = None,
    ) -> None:
        self.provider = provider
        self.gate = gate or Gate()
        self.system = system
        self.conversation = conversation or Conversation()
        self.max_iterations = max_iterations
        self.max_tokens = max_tokens
        self.context_window = context_window
        self._limits = limits or ReplyLimits()
        self._retry = retry or RetryPolicy()
        self._toolbox = Toolbox(tools)
        self._listener: EventListener | None = None

    async def run(self, prompt: str, on_event: EventListener | None = None) -> TurnEnded:
        """Work on a prompt until the model answers, the user denies a call or the budget is spent.

        Raises `ProviderError` once retries are used up. After that, or after being cancelled,
        the conversation keeps all that was committed and can go on.
        """
        if self._listener is not None:
            raise RuntimeError("This agent is in the middle of a turn. Await it, or cancel it.")
        self._listener = _ignore if on_event is None else on_event
        end = TurnEnded("interrupted", reason="Interrupted.")
        try:
            self._emit(TurnStarted())
            self._commit_prompt(UserMessage(well_formed(prompt)))
            end = await self._work()
        except Exception as error:
            end = TurnEnded("failed", reason=str(error))
            raise
        finally:
            listener, self._listener = self._listener, None
            self.conversation.settle()
            listener(end)
        return end

    async def aclose(self) -> None:
        try:
            await self._toolbox.aclose()
        finally:
            await self.provider.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    async def _work(self) -> TurnEnded:
        cuts = 0
        for _ in range(self.max_iterations):
            reply = await fetch_reply(self.provider, self._request(), self._retry, self._emit)
            if reply.stop == "refusal":
                return TurnEnded(
                    "refused", reason=f"The model refused. {reply.stop_detail}".strip()
                )
            reply = self.conversation.add_reply(reply)
            self._emit(ReplyCommitted(reply))
            if warning := _warning(reply):
                self._emit(Notice(warning, "warning"))
            cuts = cuts + 1 if reply.stop == "length" else 0
            if cuts == _MOST_CUTS or (cuts and not reply.calls and not reply.text.strip()):
                self._skip_open_calls("Not run: the reply hit the output limit.")
                return TurnEnded("out_of_budget", reason="The output limit left no room to answer.")
            if not reply.calls and reply.stop != "pause":
                return TurnEnded("done", reply.text)
            if not await self._answer_calls(reply):
                return TurnEnded("denied", reason="A call was denied, so the turn has ended.")
        return TurnEnded(
            "out_of_budget",
            reason=f"Stopped after {self.max_iterations} replies ([agent] max_iterations).",
        )

    def _request(self) -> Request:
        tools = self._toolbox.specs
        surface = [(spec.name, spec.description, spec.parameters) for spec in tools]
        prefix = json.dumps([self.provider.name, self.provider.model, self.system, surface])
        self.conversation.enter_epoch(hashlib.sha256(prefix.encode()).hexdigest()[:16])
        return Request(self.system, self.conversation.view(), tools, self.max_tokens, self._limits)

    async def _answer_calls(self, reply: AssistantMessage) -> bool:
        """Answer each call in order. Returns false if one was denied."""
        # At four characters a token, one result takes at most an eighth of the window.
        result_limit = max(min(self.context_window // 2, 30_000), 1_000)
        try:
            for call in reply.calls:
                await self._toolbox.answer(call, reply.stop, self.gate, self._emit, result_limit)
                result = self.conversation.messages[-1]
                if isinstance(result, ToolResult) and result.outcome == "denied":
                    self._skip_open_calls("Not run: an earlier call was denied.")
                    return False
        except asyncio.CancelledError:
            self._skip_open_calls("Interrupted before it ran.")
            raise
        return True

    def _skip_open_calls(self, reason: str) -> None:
        for call in self.conversation.open_calls:
            self._emit(ToolFinished(call, ToolResult(call.id, reason, "interrupted")))

    def _commit_prompt(self, message: UserMessage) -> None:
        self.conversation.add(message)
        self._emit(PromptCommitted(message))

    def _emit(self, event: Event) -> None:
        if isinstance(event, ToolFinished) and event.parent_id is None:
            self.conversation.add(event.result)
        elif isinstance(event, CallBegun):
            self._toolbox.prepare(event.name)
        if self._listener is not None:
            self._listener(event)


def _warning(reply: AssistantMessage) -> str:
    if reply.stop == "other":
        return f"The model stopped for an unfamiliar reason: {reply.stop_detail}"
    if reply.stop == "length":
        return "The reply was cut off at the output limit. A larger --max-tokens may help."
    if reply.stop == "end" and not reply.calls and not reply.text.strip():
        return "The model ended its turn without saying anything."
    return ""


def _ignore(event: Event) -> None:
    pass
