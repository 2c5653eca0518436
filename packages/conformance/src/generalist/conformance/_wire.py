"""What the wire formats have in common."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, Self

from generalist.conformance._script import Failure, Json, Reply, Request

UNLIMITED_WINDOW = 1_000_000


@dataclass
class ServerState:
    """What earlier replies have left behind."""

    paused: bool = False
    """The last reply was a `pause_turn`."""
    loaded: bool = False
    """A model has answered, so a server that loads on demand now holds it."""


@dataclass(frozen=True)
class ScriptedService:
    """Who the server lets in, and what its models can do."""

    api_key: str | None
    models: Sequence[str] | None
    max_tokens: int
    context_window: int | None
    thinking: Literal["adaptive", "enabled"] | None
    vision: bool
    tool_calls: bool
    state: ServerState = field(default_factory=ServerState)

    def admits(self, key: str | None) -> bool:
        return self.api_key is None or key == self.api_key

    def serves(self, model: str) -> bool:
        return self.models is None or model in self.models

    @property
    def window(self) -> int:
        return self.context_window or UNLIMITED_WINDOW

    @property
    def listed(self) -> Sequence[str]:
        return ["scripted"] if self.models is None else self.models


class Wire(Protocol):
    """One vendor's API. Its methods raise `Rejected` where the vendor would refuse."""

    def authenticate(self, request: Request) -> None: ...
    def check(self, request: Request) -> None: ...
    def whole(self, reply: Reply, request: Request) -> Json: ...
    def stream(self, reply: Reply, request: Request) -> list[bytes]: ...
    def error(self, failure: Failure) -> object: ...


class Rejected(Exception):
    """The real API would not take this request."""

    def __init__(self, message: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.failure = Failure(status, message, code=code)

    @classmethod
    def as_in(cls, failure: Failure) -> Self:
        rejection = cls(failure.message)
        rejection.failure = failure
        return rejection


def require(condition: object, message: str) -> None:
    if not condition:
        raise Rejected(message)


def encode(value: object) -> bytes:
    """JSON with characters left unescaped, as vendors send them, but for lone surrogates."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def decode(raw: bytes) -> Json:
    try:
        body = json.loads(raw.decode())
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError:
        raise Rejected("The request body is not valid JSON: lone surrogate in string") from None
    except ValueError as error:
        raise Rejected(f"The request body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise Rejected("The request body must be a JSON object")
    return body
