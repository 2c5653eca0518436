"""How one vendor's Chat Completions differs from the plain kind, and the wire that follows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from .._openai import OpenAI, replies, rules
from .._script import Failure, Json, Reply, Request, prompt_tokens
from .._wire import Rejected, Service, encode, require

Rule: TypeAlias = Callable[[Request, Service], None]
Quirk: TypeAlias = Callable[[list[Json], Request], list[Json]]
Route: TypeAlias = Callable[[Request, Service], Json]


@dataclass(frozen=True)
class Dialect:
    """In `overflow`, `{size}` and `{window}` are filled in.

    `quirks` rewrite the chunks of a plain stream, in order. `routes` are keyed by method and
    path, where a `*` stands for a model's name. `card` adds to each entry of the model list.
    """

    base: str = "/v1"
    apis: Sequence[str] = ("chat/completions",)
    rules: Sequence[Rule] = ()
    reserves_python: bool = False
    quirks: Sequence[Quirk] = ()
    keep_alive: bytes = b""
    error: Callable[[Failure], object] = replies.error
    overflow: Failure | None = None
    wrong_key: Failure | None = None
    blind: Failure | None = None
    card: Callable[[str, Service], Json] = lambda name, service: {}
    routes: Mapping[str, Route] = field(default_factory=dict)


@dataclass(frozen=True)
class Compatible:
    """Chat Completions in a dialect. A reply that is not streamed has none of the quirks."""

    service: Service
    dialect: Dialect

    whole = staticmethod(replies.whole)

    def error(self, failure: Failure) -> object:
        return self.dialect.error(failure)

    def authenticate(self, request: Request) -> None:
        try:
            OpenAI(self.service).authenticate(request)
        except Rejected as rejection:
            raise Rejected.as_in(self.dialect.wrong_key or rejection.failure) from None

    def check(self, request: Request) -> None:
        require(request.body.get("model"), "you must provide a model parameter")
        self.model(request.body["model"])
        if self.dialect.blind and not self.service.vision and rules.image_urls(request.body):
            raise Rejected.as_in(self.dialect.blind)
        for rule in self.dialect.rules:
            rule(request, self.service)
        rules.check(request.body, self.service)
        size = prompt_tokens(request)
        window = self.service.context_window
        if window and size > window and (overflow := self.dialect.overflow):
            message = overflow.message.format(size=size, window=window)
            raise Rejected.as_in(replace(overflow, message=message))

    def model(self, name: str) -> Json:
        return OpenAI(self.service).model(name) | self.dialect.card(name, self.service)

    def models(self, query: dict[str, str]) -> Json:
        return {"object": "list", "data": [self.model(name) for name in self.service.listed]}

    def stream(self, reply: Reply, request: Request) -> list[bytes]:
        if reply.stop == "refusal":  # Only OpenAI has a field for one.
            reply = replace(reply, stop="content_filter")
        chunks = replies.chunks(reply, request, counted=True)
        for quirk in self.dialect.quirks:
            chunks = quirk(chunks, request)
        if not replies.wants_usage(request):
            chunks = [chunk for chunk in chunks if chunk.get("choices") != []]
        events = [*map(encode, chunks), *([] if reply.error else [b"[DONE]"])]
        return [self.dialect.keep_alive + b"data: %s\n\n" % event for event in events]
