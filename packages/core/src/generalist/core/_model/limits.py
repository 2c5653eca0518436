"""Bounds on one reply, which hold whatever the provider was asked for."""

import json
from dataclasses import dataclass

from generalist.core._errors import ReplyTooLarge
from generalist.core._messages import AssistantMessage, ToolCall


@dataclass(frozen=True, slots=True)
class ReplyLimits:
    """The most that one reply may hold. Bytes count text, reasoning, signatures and calls."""

    max_bytes: int = 1024 * 1024
    max_blocks: int = 1024
    max_calls: int = 256


class ReplyMeter:
    """Counts a reply as it arrives, and raises `ReplyTooLarge` as soon as it crosses a limit."""

    def __init__(self, limits: ReplyLimits) -> None:
        self._limits = limits
        self._bytes = 0
        self._blocks = 0
        self._calls = 0

    def count_text(self, text: str) -> None:
        self._bytes += len(text) if text.isascii() else len(text.encode(errors="replace"))
        _check(self._bytes, self._limits.max_bytes, "bytes")

    def count_block(self, *, is_call: bool = False) -> None:
        self._blocks += 1
        self._calls += is_call
        _check(self._calls, self._limits.max_calls, "tool calls")
        _check(self._blocks, self._limits.max_blocks, "content blocks")


def check_reply(reply: AssistantMessage, limits: ReplyLimits) -> None:
    meter = ReplyMeter(limits)
    for block in reply.content:
        meter.count_block(is_call=isinstance(block, ToolCall))
        if isinstance(block, ToolCall):
            meter.count_text(block.id + block.name + _compact(block.arguments))
        else:
            meter.count_text(block.text)
        if opaque := getattr(block, "opaque", None):
            meter.count_text(_compact(opaque))


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _check(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise ReplyTooLarge(
            f"The model's reply passed the limit of {limit:,} {unit} and was dropped. "
            "Ask for the work in smaller steps."
        )
