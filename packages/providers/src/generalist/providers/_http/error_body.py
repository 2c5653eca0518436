"""What a server says in an error, read from any of the shapes that servers use."""

import json
import re
from contextlib import suppress
from typing import Self

from generalist.core._internal import lazy_regex, record
from generalist.providers._http.waits import wait_in_error
from generalist.providers._wire.fields import find, find_text, parse

_LONGEST_SEARCHED = 4_000
_LABEL_FIELDS = ("code", "status_code", "status", "error_type", "type", "param")
_METADATA_LABEL_FIELDS = ("error_type", "provider_code", "reason", "limit_source")
_STATUS_OF_LABEL = {
    "invalid_request_error": 400,
    "data_residency_mismatch": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
    "RESOURCE_EXHAUSTED": 429,
}
# Responses has many codes for a fault in the request, and gives no status with them.
_FAULT_IN_REQUEST = lazy_regex(r"^(invalid|unsupported)_|image|policy|content_filter")


@record
class ErrorBody:
    """The parts of an error response, or of an error in a stream, that say what to do next."""

    message: str
    labels: tuple[str, ...] = ()
    """Its codes and types, the parameter at fault, and the names of the quotas that ran out."""
    wait: float | None = None
    """The seconds after which the server says to try again."""
    is_page: bool = False
    """Whether it was HTML, as from a proxy or a wrong URL."""

    @classmethod
    def read(cls, body: str) -> Self:
        error = _error_in(body)
        if error is None and body.lstrip().startswith("<"):
            return cls("", is_page=True)
        # OpenRouter's "Provider returned error" keeps the real cause here.
        raw = find_text(error, "metadata", "raw")
        cause = _error_in(raw)
        message = ": ".join(filter(None, [_message(error), _message(cause) or raw])) or body
        waits = (wait_in_error(each, message[:_LONGEST_SEARCHED]) for each in (error, cause))
        wait = max((each for each in waits if each is not None), default=None)
        return cls(message, (*_labels(error), *_labels(cause)), wait)

    @property
    def implied_status(self) -> int:
        """The HTTP status for an error in a stream. An unknown one counts as transient."""
        for label in self.labels:
            if re.fullmatch(r"[45][0-9][0-9]", label):
                return int(label)
            if label in _STATUS_OF_LABEL:
                return _STATUS_OF_LABEL[label]
        return 400 if any(map(_FAULT_IN_REQUEST.search, self.labels)) else 500

    def says(self, pattern: str) -> re.Match[str] | None:
        text = " ".join([*self.labels, self.message[:_LONGEST_SEARCHED]])
        return re.search(pattern, text, re.IGNORECASE)


def _error_in(body: str) -> object:
    """The error in a JSON body, or `None` if the body is something else."""
    document = parse(body)
    if isinstance(document, list) and document:
        document = document[0]
    if not isinstance(document, dict):
        return None
    return document.get("error") or document


def _message(error: object) -> str:
    if isinstance(error, str):
        return error
    message = find(error, "message") or find(error, "detail") or find(error, "error", "message")
    if isinstance(message, str):
        return message
    with suppress(RecursionError):
        return json.dumps(message, ensure_ascii=False) if message else ""
    return ""


def _labels(error: object) -> list[str]:
    labels = [find(error, name) for name in _LABEL_FIELDS]
    labels += (find(error, "metadata", name) for name in _METADATA_LABEL_FIELDS)
    for detail in _items(error, "details"):
        labels += (find(violation, "quotaId") for violation in _items(detail, "violations"))
    return [str(label)[:200] for label in labels[:50] if isinstance(label, str | int)]


def _items(parent: object, key: str) -> list[object]:
    items = find(parent, key)
    return items if isinstance(items, list) else []
