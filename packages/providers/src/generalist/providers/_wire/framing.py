"""Cutting a response body into events, however the network splits it."""

import codecs
import re
from typing import TypeAlias

Frame: TypeAlias = tuple[str, str]
"""An event's name and its data."""

# What a fast stream nearly always is, which can be cut up without looking at each line.
_WHOLE_DATA_EVENTS = re.compile(rb"(?:data: \{[^\r\n]*+\n\n)++")


class Framer:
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

    def feed(self, chunk: bytes) -> list[Frame]:
        if self._is_json is None:
            # Content types are often wrong, so the first character decides.
            chunk = chunk.lstrip(codecs.BOM_UTF8 + b" \t\r\n")
            if not chunk:
                return []
            self._is_json = chunk.startswith((b"{", b"["))
        if self._is_json:
            self._held += chunk
            return []
        first, blank, rest = chunk.partition(b"\n\n")
        frames = self._by_line(first + blank)
        if blank and (plain := _WHOLE_DATA_EVENTS.match(rest)):
            events = plain[0].decode(errors="replace").split("\n\n")
            frames += (("", event.removeprefix("data: ")) for event in events[:-1])
            rest = rest[plain.end() :]
        return frames + self._by_line(rest)

    def finish(self) -> list[Frame]:
        """What the body ended with, which may have been cut short."""
        if self._is_json:
            return [("", self._held.decode(errors="replace"))]
        self._after_cr = False
        return self.feed(b"\n\n")

    def _by_line(self, chunk: bytes) -> list[Frame]:
        return [frame for line in self._lines(chunk) if (frame := self._read_line(line))]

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

    def _read_line(self, line: bytes) -> Frame | None:
        if not line:
            name = self._name
            data = b"\n".join(self._data)
            self._name = b""
            self._data = []
            if data.strip():
                return name.decode(errors="replace"), data.decode(errors="replace")
            return None
        key, _, value = line.partition(b":")
        if key == b"data":
            self._data.append(value.removeprefix(b" "))
        elif key == b"event":
            self._name = value.strip()
        return None
