"""How long a server asks us to wait, wherever it says so."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress

from generalist.core._internal import lazy_regex
from generalist.providers._wire.fields import find, find_text

_UNIT = r"ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?"
_PART = rf"(\d{{1,9}}(?:\.\d{{1,12}})?) ?({_UNIT})(?![a-z])"
_DURATION = rf"(?:{_PART},? ?(?:and )?){{1,4}}"
_WAIT_IN_WORDS = lazy_regex(
    rf"(?:(?:try again|retry|resets?) (?:in|after):?|wait(?: for)?) (?:about |~)?({_DURATION})",
    re.IGNORECASE,
)
_SECONDS_IN = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}
_FIELDS_IN_SECONDS = ("retry_after", "retry_after_seconds", "resets_in_seconds")


def wait_in_headers(headers: Mapping[str, str]) -> float | None:
    """The seconds that these headers name. Their names must be in lower case."""
    if (milliseconds := _number(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    value = headers.get("retry-after")
    if not value:
        return None
    if (seconds := _number(value)) is not None:
        return seconds
    from email.utils import mktime_tz, parsedate_tz

    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(value):
            return _until(mktime_tz(date))
    return None


def wait_in_error(error: object, message: str) -> float | None:
    """The longest wait that an error's fields or its message name.

    It is the longest because Gemini rounds its field down, and has the exact time in its message.
    """
    waits = [_wait_in_copied_headers(find(error, "metadata", "headers"))]
    for name in _FIELDS_IN_SECONDS:
        waits.append(_number(find(error, name)))
        waits.append(_number(find(error, "metadata", name)))
    details = find(error, "details")
    if isinstance(details, list):
        waits += (_duration(find_text(detail, "retryDelay")) for detail in details)
    if named := _WAIT_IN_WORDS.search(message):
        waits.append(_duration(named[1]))
    return max((wait for wait in waits if wait is not None), default=None)


def _wait_in_copied_headers(copied: object) -> float | None:
    """OpenRouter repeats headers in the error, since none can be sent once a stream has begun."""
    if not isinstance(copied, dict):
        return None
    headers = {name.lower(): str(value) for name, value in copied.items()}
    if (wait := wait_in_headers(headers)) is not None:
        return wait
    reset_in_milliseconds = _number(headers.get("x-ratelimit-reset"))
    # A time that has passed says only that the clocks differ.
    return _until((reset_in_milliseconds or 0) / 1000) or None


def _duration(text: str) -> float | None:
    """The seconds in a text such as "4m35.6s", "250ms" or "2 minutes"."""
    parts = re.findall(_PART, text[:100].lower())
    if not parts:
        return None
    seconds = 0.0
    for amount, unit in parts:
        if unit.startswith(("ms", "milli")):
            seconds += float(amount) / 1000
        else:
            seconds += float(amount) * _SECONDS_IN[unit[0]]
    return seconds


def _number(value: object) -> float | None:
    if isinstance(value, str | int | float):
        with suppress(ValueError, OverflowError):
            number = float(value)
            if math.isfinite(number) and number >= 0:
                return number
    return None


def _until(timestamp: float) -> float:
    return max(timestamp - time.time(), 0.0)
