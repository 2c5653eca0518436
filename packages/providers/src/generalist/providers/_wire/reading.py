"""From the bytes of a response to deltas and a reply, in any format."""

from collections.abc import Collection
from typing import Protocol

from generalist.core import AssistantMessage, ReplyLimits, ReplyTooLarge
from generalist.core._internal import JsonObject
from generalist.providers._wire.draft import Draft
from generalist.providers._wire.fields import Unreadable, parse
from generalist.providers._wire.framing import Framer

_KEEP_ALIVES = ("ping", "keepalive")


class ReportedError(Exception):
    """A server answered with HTTP 200, and then reported this error."""

    def __init__(self, body: str) -> None:
        self.body = body


class Reader(Protocol):
    """Builds one reply from the events of one format."""

    draft: Draft
    stop_reason: str
    """Empty until the server has said why the model stopped."""

    @property
    def event_names(self) -> Collection[str]:
        """The named events that must be readable. Others are skipped if they are not."""
        ...

    def is_end(self, data: str, event: object) -> bool:
        """Whether this is the end marker, given as it came and as parsed."""
        ...

    def take(self, event: JsonObject) -> None: ...

    def reply(self) -> AssistantMessage: ...


class Reading:
    """Feeds a body to a reader. Raises `Unreadable`, `ReportedError` or `ReplyTooLarge`."""

    def __init__(self, reader: Reader, limits: ReplyLimits) -> None:
        self.begun = False
        self.ended = False
        self._reader = reader
        self._framer = Framer()
        self._idle_bytes = 0
        # One event may hold a whole reply, with each byte escaped as six.
        self._most_idle_bytes = 6 * limits.max_bytes + 1024 * 1024

    @property
    def complete(self) -> bool:
        return self.ended or bool(self._reader.stop_reason)

    def feed(self, chunk: bytes) -> bool:
        """Returns whether the chunk did more than keep the connection alive."""
        size = self._reader.draft.size
        frames = self._framer.feed(chunk)
        has_news = self._framer.is_json and not chunk.isspace()
        for name, data in frames:
            if not self.ended:
                event = parse(data)
                self._take(name, data, event)
                has_news = has_news or not _is_keep_alive(name, event)
        self._idle_bytes = self._idle_bytes + len(chunk) if self._reader.draft.size == size else 0
        if self._idle_bytes > self._most_idle_bytes:
            raise ReplyTooLarge(
                f"The server sent over {self._most_idle_bytes:,} bytes that added nothing to the "
                "reply, which was dropped. Try again, or use another server."
            )
        return has_news

    def finish(self) -> None:
        """Take a last event that lacks its blank line, unless it was cut short."""
        for name, data in self._framer.finish():
            self.begun = True
            event = parse(data)
            if event is not None or self._reader.is_end(data, event):
                self._take(name, data, event)

    def _take(self, name: str, data: str, event: object) -> None:
        self.begun = True
        first = event[0] if isinstance(event, list) and event else event
        fields = first if isinstance(first, dict) else {}
        if name == "error" or fields.get("error") or fields.get("object") == "error":
            raise ReportedError(data)
        self.ended = self._reader.is_end(data, event)
        if isinstance(event, dict):
            try:
                self._reader.take(event)
            except RecursionError:
                raise Unreadable("an event is nested too deeply") from None
        elif not self.ended and (not name or name in self._reader.event_names):
            raise Unreadable("an event is not a JSON object")


def _is_keep_alive(name: str, event: object) -> bool:
    return name in _KEEP_ALIVES or (isinstance(event, dict) and event.get("type") in _KEEP_ALIVES)
