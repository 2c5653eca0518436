"""Getting one reply that is fit to commit: streamed, bounded, and retried if need be."""

import asyncio
import random
from contextlib import aclosing
from dataclasses import dataclass, fields, replace

from generalist.core._errors import ProviderError
from generalist.core._events import (
    CallBegun,
    Event,
    EventListener,
    ReasoningDelta,
    ReplyDiscarded,
    RequestStarted,
    Retrying,
    TextDelta,
    UsageReported,
)
from generalist.core._messages import AssistantMessage, Block
from generalist.core._model.provider import Provider, ReplyMeter, Request, check_reply
from generalist.core._text.model_text import well_formed


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """Waits double from `first_delay`. A server that asks for over `max_delay` is not retried."""

    retries: int = 3
    first_delay: float = 1.0
    max_delay: float = 120.0


async def fetch_reply(
    provider: Provider, request: Request, retry: RetryPolicy, emit: EventListener
) -> AssistantMessage:
    """One whole reply. Raises `ProviderError` if retries cannot help, or are used up."""
    attempt = 0
    while True:
        try:
            return await _Attempt(provider, request, emit).run()
        except ProviderError as error:
            attempt += 1
            if not error.retryable or attempt > retry.retries:
                raise
            delay = _delay(error, attempt, retry)
            emit(Retrying(str(error), attempt, retry.retries, delay))
        await asyncio.sleep(delay)


def _delay(error: ProviderError, attempt: int, retry: RetryPolicy) -> float:
    if error.retry_after is None:
        # Jitter keeps agents that failed together from returning together.
        backoff = retry.first_delay * 2.0 ** (attempt - 1) * random.uniform(0.9, 1.1)
        return min(backoff, retry.max_delay)
    if error.retry_after > retry.max_delay:
        wait = f"The server asks for a wait of {error.retry_after:,.0f} s"
        raise ProviderError(f"{error} {wait}.", retry_after=error.retry_after) from error
    return error.retry_after


class _Attempt:
    """One request. What streams is emitted at once, and is taken back if the request fails."""

    def __init__(self, provider: Provider, request: Request, emit: EventListener) -> None:
        self._provider = provider
        self._request = request
        self._emit = emit
        self._streamed: set[type] = set()

    async def run(self) -> AssistantMessage:
        self._emit(RequestStarted(self._provider.name, self._provider.model))
        try:
            reply = await self._read_stream()
            if reply.usage:
                self._emit(UsageReported(self._provider.name, self._provider.model, reply.usage))
            check_reply(reply, self._request.limits)
        except BaseException as error:
            self._discard("interrupted" if isinstance(error, asyncio.CancelledError) else "failed")
            raise
        reply = replace(reply, content=tuple(map(_encodable, reply.content)))
        if reply.stop == "refusal":
            self._discard("refused")
        else:
            self._announce_unstreamed(reply)
        return reply

    async def _read_stream(self) -> AssistantMessage:
        meter = ReplyMeter(self._request.limits)
        async with aclosing(self._provider.stream(self._request)) as stream:
            async for item in stream:
                if isinstance(item, AssistantMessage):
                    return item
                if isinstance(item, CallBegun):
                    meter.count_block(is_call=True)
                    self._streamed.add(CallBegun)
                elif isinstance(item, TextDelta | ReasoningDelta):
                    meter.count_text(item.text)
                    self._streamed.add(type(item))
                if isinstance(item, Event):
                    self._emit(item)
        raise ProviderError("The stream ended before the reply was complete.", retryable=True)

    def _discard(self, reason: str) -> None:
        if self._streamed:
            self._emit(ReplyDiscarded(reason))

    def _announce_unstreamed(self, reply: AssistantMessage) -> None:
        """Spare front ends a second path for providers that do not stream."""
        if reply.reasoning and ReasoningDelta not in self._streamed:
            self._emit(ReasoningDelta(reply.reasoning))
        if reply.text and TextDelta not in self._streamed:
            self._emit(TextDelta(reply.text))


def _encodable(block: Block) -> Block:
    values = {field.name: well_formed(getattr(block, field.name)) for field in fields(block)}
    return replace(block, **values)
