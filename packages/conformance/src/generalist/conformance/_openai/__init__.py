"""OpenAI's Chat Completions and Models APIs."""

from dataclasses import dataclass

from generalist.conformance._openai import replies, rules
from generalist.conformance._script import Json, Request, prompt_tokens
from generalist.conformance._wire import Rejected, ScriptedService, require


@dataclass(frozen=True)
class OpenAI:
    service: ScriptedService

    whole = staticmethod(replies.whole)
    stream = staticmethod(replies.stream)
    error = staticmethod(replies.error)

    def authenticate(self, request: Request) -> None:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if not self.service.admits(key if scheme == "Bearer" else None):
            raise Rejected("Incorrect API key provided.", 401, "invalid_api_key")

    def check(self, request: Request) -> None:
        require(request.body.get("model"), "you must provide a model parameter")
        self.model(request.body["model"])
        rules.check(request.body, self.service)
        size = prompt_tokens(request)
        window = self.service.context_window
        if window and size > window:
            raise Rejected(
                f"This model's maximum context length is {window} tokens. However, your messages "
                f"resulted in {size} tokens. Please reduce the length of the messages.",
                code="context_length_exceeded",
            )

    def model(self, name: str) -> Json:
        if not self.service.serves(name):
            message = f"The model `{name}` does not exist or you do not have access to it."
            raise Rejected(message, 404, "model_not_found")
        return {"id": name, "object": "model", "created": replies.CREATED, "owned_by": "system"}

    def models(self, query: dict[str, str]) -> Json:
        return {"object": "list", "data": [self.model(name) for name in self.service.listed]}
