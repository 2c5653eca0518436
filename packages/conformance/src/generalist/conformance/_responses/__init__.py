"""OpenAI's Responses API, on a server that stores nothing."""

from dataclasses import dataclass

from generalist.conformance._openai import OpenAI
from generalist.conformance._responses import replies, rules
from generalist.conformance._script import Request, prompt_tokens
from generalist.conformance._wire import Rejected, ScriptedService, require


@dataclass(frozen=True)
class ResponsesApi:
    service: ScriptedService

    whole = staticmethod(replies.whole)
    stream = staticmethod(replies.stream)
    error = staticmethod(OpenAI.error)

    def authenticate(self, request: Request) -> None:
        OpenAI(self.service).authenticate(request)

    def check(self, request: Request) -> None:
        require(request.body.get("model"), "Missing required parameter: 'model'.")
        OpenAI(self.service).model(request.body["model"])
        rules.check(request.body, self.service)
        window = self.service.context_window
        if window and prompt_tokens(request) > window:
            raise Rejected(
                "Your input exceeds the context window of this model. "
                "Please adjust your input and try again.",
                code="context_length_exceeded",
            )
