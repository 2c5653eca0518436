"""Anthropic's Messages and Models APIs."""

from dataclasses import dataclass

from generalist.conformance._anthropic import replies, rules
from generalist.conformance._images import MEGABYTE
from generalist.conformance._script import Json, Request, prompt_tokens
from generalist.conformance._wire import Rejected, ScriptedService, require

VERSIONS = ("2023-06-01", "2026-10-21")
EFFORTS = ("low", "medium", "high", "xhigh", "max")
UNSUPPORTED = (
    "async_tools",
    "batch",
    "citations",
    "code_execution",
    "context_management",
    "pdf_input",
    "structured_outputs",
)


@dataclass(frozen=True)
class Anthropic:
    service: ScriptedService

    whole = staticmethod(replies.whole)
    stream = staticmethod(replies.stream)
    error = staticmethod(replies.error)

    def authenticate(self, request: Request) -> None:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not self.service.admits(request.headers.get("x-api-key", bearer)):
            raise Rejected("invalid x-api-key", 401)
        version = request.headers.get("anthropic-version")
        require(version, "anthropic-version: header is required")
        require(version in VERSIONS, f'anthropic-version: "{version}" is not a valid version')

    def check(self, request: Request) -> None:
        require(request.body.get("model"), "model: Field required")
        self.model(request.body["model"])
        if len(request.raw) > 32 * MEGABYTE:
            raise Rejected("Request exceeds the maximum allowed number of bytes.", 413)
        rules.check(request.body, self.service, self.service.state.paused)
        if window := self.service.context_window:
            size = prompt_tokens(request)
            require(size <= window, f"prompt is too long: {size} tokens > {window} maximum")

    def model(self, name: str) -> Json:
        if not self.service.serves(name):
            raise Rejected(f"model: {name}", 404)
        return {
            "type": "model",
            "id": name,
            "display_name": name,
            "created_at": "2026-01-01T00:00:00Z",
            "lifecycle": "active",
            "max_tokens": self.service.max_tokens,
            "max_input_tokens": self.service.window,
            "capabilities": self._capabilities(),
        }

    def models(self, query: dict[str, str]) -> Json:
        names = self.service.listed
        start = names.index(query["after_id"]) + 1 if "after_id" in query else 0
        end = start + int(query.get("limit", 20))
        page = names[start:end]
        return {
            "data": [self.model(name) for name in page],
            "has_more": end < len(names),
            "first_id": page[0] if page else None,
            "last_id": page[-1] if page else None,
        }

    def _capabilities(self) -> Json:
        thinking = self.service.thinking
        no = {"supported": False}
        effort = {"supported": thinking == "adaptive"}
        modes = {
            mode: {"supported": mode in (thinking, "disabled")}
            for mode in ("adaptive", "between_tools", "disabled", "enabled")
        }
        return dict.fromkeys(UNSUPPORTED, no) | {
            "image_input": {"supported": self.service.vision},
            "server_tools": {**no, "code_execution": no, "web_search": no},
            "effort": {**effort, **dict.fromkeys(EFFORTS, effort)},
            "thinking": {"supported": thinking is not None, "types": modes},
        }
