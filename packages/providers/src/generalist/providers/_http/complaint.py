"""What a server says in an error, whatever shape it gives it."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from generalist.providers._wire.fields import find, find_text, parse

_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


@dataclass(frozen=True, slots=True)
class Complaint:
    message: str
    labels: tuple[str, ...] = ()
    """Its code and type, and the parameter at fault."""
    is_page: bool = False

    @classmethod
    def read(cls, body: str) -> Self:
        document = parse(body)
        if isinstance(document, list) and document:
            document = document[0]
        if not isinstance(document, dict):
            is_page = body.lstrip().startswith("<")
            return cls("" if is_page else body, is_page=is_page)
        error = document.get("error") or document
        labels = (find(error, "code"), find(error, "type"), find(error, "param"))
        # OpenRouter's "Provider returned error" keeps the real cause here.
        raw = find_text(error, "metadata", "raw")
        message = ": ".join(filter(None, [_message(error), _message(parse(raw)) or raw]))
        names = tuple(str(label) for label in labels if isinstance(label, str | int))
        return cls(message or body, names)

    @property
    def implied_status(self) -> int:
        """The HTTP status for an error that came in a stream. An unknown one may well pass."""
        for label in self.labels:
            if re.fullmatch(r"[45][0-9][0-9]", label):
                return int(label)
            if label in _STATUS_OF_TYPE:
                return _STATUS_OF_TYPE[label]
        return 500

    def says(self, pattern: str) -> bool:
        return bool(re.search(pattern, " ".join([*self.labels, self.message[:4000]]), re.I))


def _message(error: object) -> str:
    if isinstance(error, str):
        return error
    message = find(error, "message") or find(error, "detail") or find(error, "error", "message")
    if isinstance(message, str):
        return message
    with suppress(RecursionError):
        return json.dumps(message, ensure_ascii=False) if message else ""
    return ""


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a server asks us to wait."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            seconds = float(headers[name]) * unit
            if math.isfinite(seconds) and seconds >= 0:
                return seconds
    from email.utils import mktime_tz, parsedate_tz

    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0.0)
    return None
