"""From the bytes of a response to its events, and from those to deltas and a reply."""

import codecs
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from json.decoder import scanstring  # type: ignore[attr-defined]
from typing import Any, Protocol, TypeAlias

from generalist.core import AssistantMessage, ReplyLimits, ReplyTooLarge, Usage
from generalist.core._internal import JsonObject
from generalist.providers._wire.fields import MalformedReply, parse
from generalist.providers._wire.tracker import ReplyTracker

ServerEvent: TypeAlias = tuple[str, str]
"""An event's name and its data."""

Piece: TypeAlias = tuple[JsonObject, str]
"""Where an event has a bit of streamed text: the object that holds it, and its key there."""

_KEEP_ALIVES = (
    *("ping", "keepalive", "keep-alive", "keep_alive", "heartbeat"),
    *("response.queued", "response.in_progress"),
)


class EventSplitter:
    """Reads server-sent events, in time linear in the bytes. A JSON body is one unnamed event."""

    def __init__(self) -> None:
        self._is_json: bool | None = None
        self._held = bytearray()
        self._after_cr = False
        self._name = b""
        self._data: list[bytes] = []

    @property
    def is_json(self) -> bool:
        return bool(self._is_json)

    def feed(self, chunk: bytes) -> list[ServerEvent]:
        if self._is_json is None:
            # Content types are often wrong, so the first character decides. The standard for
            # server-sent events lets a stream begin with a byte-order mark.
            chunk = chunk.lstrip(b" \t\r\n" + codecs.BOM_UTF8)
            if not chunk:
                return []
            if not chunk[:1].isascii():
                # Read as a line of an unknown kind, the first event would be lost in silence.
                raise MalformedReply("it starts with neither JSON nor an event")
            self._is_json = chunk.startswith((b"{", b"["))
        if self._is_json:
            self._held += chunk
            return []
        first, blank, rest = chunk.partition(b"\n\n")
        events = self._by_line(first + blank)
        whole, _, unfinished = rest.rpartition(b"\n\n")
        if texts := _plain_data(whole):
            events += [("", text) for text in texts]
            rest = unfinished
        return events + self._by_line(rest)

    def finish(self) -> list[ServerEvent]:
        """What the body ended with, which may have been cut short."""
        if self._is_json:
            return [("", _as_text(self._held))]
        self._after_cr = False
        return self.feed(b"\n\n")

    def _by_line(self, chunk: bytes) -> list[ServerEvent]:
        return [event for line in self._lines(chunk) if (event := self._read_line(line))]

    def _lines(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        # Bytes, unlike text, split only at CR and LF, and never at a U+2028 inside a string.
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\r", b"\n")) else b""
        if lines and self._held:
            lines[0] = bytes(self._held) + lines[0]
            self._held.clear()
        self._held += rest
        return lines

    def _read_line(self, line: bytes) -> ServerEvent | None:
        if not line:
            name = self._name
            data = b"\n".join(self._data)
            self._name = b""
            self._data = []
            if data.strip():
                return _as_text(name), _as_text(data)
            return None
        key, _, value = line.partition(b":")
        if key == b"data":
            self._data.append(value.removeprefix(b" "))
        elif key == b"event":
            self._name = value.strip()
        elif key == b"error":
            # Older builds of llama.cpp send this field, and then end the stream as usual.
            self._name = key
            self._data.append(value.removeprefix(b" "))
        return None


def _plain_data(events: bytes) -> list[str]:
    """The data of these events, if each is one `data` line with an object in it.

    A fast stream is nearly always so, and can then be cut up without looking at each line.
    """
    if not events.startswith(b"data: {") or b"\r" in events:
        return []
    if events.count(b"\n") != 2 * events.count(b"\n\ndata: {"):
        return []
    return _as_text(events).removeprefix("data: ").split("\n\ndata: ")


def _as_text(data: bytes | bytearray) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise MalformedReply("it is not UTF-8") from None


class ReportedError(Exception):
    """A server answered with HTTP 200, and then reported this error."""

    def __init__(self, body: str) -> None:
        self.body = body


class ReplyReader(Protocol):
    """Builds one reply from the events of one format."""

    tracker: ReplyTracker
    stop_reason: str
    """Empty until the server has said why the model stopped."""

    @property
    def usage(self) -> Usage | None:
        """What the server has counted so far."""
        ...

    @property
    def event_names(self) -> Collection[str]:
        """The named events that must be readable. Others are skipped if they are not."""
        ...

    def is_end(self, data: str, event: object) -> bool:
        """Whether this is the end marker, given as it came and as parsed."""
        ...

    def piece_in(self, event: JsonObject) -> Piece | None:
        """The text in this event, if taking the event twice would do no more than add it twice.

        It may raise `LookupError`, `TypeError` or `AttributeError` for an event of another shape.
        """
        ...

    def take(self, event: JsonObject) -> None: ...

    def reply(self) -> AssistantMessage: ...


class BodyParser:
    """Feeds the events of one response body to a `ReplyReader`.

    Raises `MalformedReply`, `ReportedError` or `ReplyTooLarge`. `begun` says that an event has
    come, `ended` that the format's end marker has, and `complete` that the reply can be used.
    """

    def __init__(self, reader: ReplyReader, limits: ReplyLimits) -> None:
        self.begun = False
        self.ended = False
        self._reader = reader
        self._splitter = EventSplitter()
        self._idle_bytes = 0
        # One event may hold a whole reply, with each byte escaped as six.
        self._most_idle_bytes = 6 * limits.max_bytes + 1024 * 1024

    @property
    def complete(self) -> bool:
        return self.ended or bool(self._reader.stop_reason)

    def feed(self, chunk: bytes) -> bool:
        """Returns whether the chunk did more than keep the connection alive."""
        size = self._reader.tracker.size
        events = self._splitter.feed(chunk)
        has_content = self._splitter.is_json and not chunk.isspace()
        for name, data, event in self._joined(events):
            if not self.ended:
                self._take(name, data, event)
                has_content = has_content or _shows_work(name, event)
        if self._reader.tracker.size == size:
            self._idle_bytes += len(chunk)
        else:
            self._idle_bytes = 0
            has_content = True
        if self._idle_bytes > self._most_idle_bytes:
            raise ReplyTooLarge(
                f"The server sent over {self._most_idle_bytes:,} bytes that added nothing to the "
                "reply, which was dropped. Try again, or use another server."
            )
        return has_content

    def finish(self) -> None:
        """Take a last event that lacks its blank line, unless it was cut short."""
        try:
            events = self._splitter.finish()
        except MalformedReply:
            if self._splitter.is_json:
                raise
            return  # The connection broke inside a character.
        for name, data in events:
            self.begun = True
            event = parse(data)
            if event is not None or self._reader.is_end(data, event):
                self._take(name, data, event)

    def _joined(self, events: list[ServerEvent]) -> Iterator[tuple[str, str, object]]:
        """The events, parsed. Of a run that differs only in its piece, the first gets all pieces.

        One read of a fast stream has hundreds of such events, and only one need be parsed.
        """
        at = 0
        has_runs = True
        while at < len(events):
            name, data = events[at]
            event = parse(data)
            at += 1
            if has_runs and at < len(events) and (piece := self._piece_in(event)):
                holder, key = piece
                later = _pieces_of_run(events, at - 1, key)
                holder[key] += "".join(later)
                at += len(later)
                has_runs = bool(later)  # Some servers number or pad each event.
            yield name, data, event

    def _piece_in(self, event: Any) -> Piece | None:
        try:
            piece = self._reader.piece_in(event)
        except (LookupError, TypeError, AttributeError):
            return None
        return piece if piece and isinstance(piece[0].get(piece[1]), str) else None

    def _take(self, name: str, data: str, event: object) -> None:
        self.begun = True
        first = event[0] if isinstance(event, list) and event else event
        fields = first if isinstance(first, dict) else {}
        if name == "error" or fields.get("error") or fields.get("object") == "error":
            # The same event may say what the failed generation cost.
            with suppress(MalformedReply, ReportedError, RecursionError):
                self._reader.take(fields)
            raise ReportedError(data)
        self.ended = self._reader.is_end(data, event)
        if isinstance(event, dict):
            try:
                self._reader.take(event)
            except RecursionError:
                raise MalformedReply("an event is nested too deeply") from None
        elif not self.ended and (not name or name in self._reader.event_names):
            raise MalformedReply("an event is not a JSON object")


def _pieces_of_run(events: list[ServerEvent], first: int, key: str) -> list[str]:
    """The strings at `key` in the events after `first`, for as long as nothing else differs."""
    name, data = events[first]
    opening = re.search(rf'[{{,] ?"{key}": ?"', data)
    # If the key came twice, or any were spelt with escapes, this might be the wrong place.
    if opening is None or data.count(f'"{key}"') != 1:
        return []
    start = opening.end()
    _, end = scanstring(data, start, False)
    before = data[:start]
    after = data[end:]
    if "\\" in before + after:
        return []
    pieces = []
    with suppress(ValueError):  # The event that is not JSON is left to be reported.
        for at in range(first + 1, len(events)):
            later_name, later = events[at]
            if later_name != name or not later.startswith(before):
                break
            found, end = scanstring(later, start, False)
            if later[end:] != after:
                break
            pieces.append(found)
    return pieces


def _shows_work(name: str, event: object) -> bool:
    """Whether an event is a sign of work even if it adds nothing to the reply."""
    if name in _KEEP_ALIVES or not event or not isinstance(event, dict):
        return False
    # Gateways send empty chunks and deltas to clients that cannot read a comment.
    is_delta = "choices" in event or "delta" in event
    return not is_delta and event.get("type") not in _KEEP_ALIVES
