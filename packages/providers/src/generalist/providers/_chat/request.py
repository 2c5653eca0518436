"""Requests in the Chat Completions format."""

import hashlib
import json
import re
from collections.abc import Sequence
from itertools import count

from generalist.core import (
    AssistantMessage,
    Image,
    Message,
    ProviderError,
    Request,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from generalist.core._internal import JsonObject, lazy_regex
from generalist.providers._chat.reasoning import Origin, ReasoningEcho
from generalist.providers._vendors import MISTRAL_CALL_ID, Dialect
from generalist.providers._wire.caching import CACHE_MARK, cache_key
from generalist.providers._wire.encoding import EncodedHistory, fit_name, to_json, with_list
from generalist.providers._wire.history import (
    AlternatingRoles,
    images_after_results,
    is_mistral_model,
    takes_user_after_result,
)
from generalist.providers._wire.images import data_url
from generalist.providers._wire.names import is_hosted_by_openai

_MARKS_REFUSED = lazy_regex(r"cache_control|content.? must be a string")
_WANTS_SHORT_IDS = lazy_regex(r"call ids?\b.{0,120}length (of )?9\b", re.IGNORECASE)


class ChatWriter:
    """Writes the request bodies for one model, in its vendor's dialect."""

    def __init__(self, model: str, dialect: Dialect, origin: Origin) -> None:
        self._model = model
        self._dialect = dialect
        self.echo = ReasoningEcho(dialect, origin)
        self._ids = CallIds(MISTRAL_CALL_ID if is_mistral_model(model) else dialect.call_id)
        self._roles = AlternatingRoles(
            user_may_follow_tool=dialect.user_may_follow_tool and takes_user_after_result(model)
        )
        self._history = EncodedHistory(self._encode)
        self._sends_cache_key = dialect.takes_cache_key or is_hosted_by_openai(model)
        self._marks_cache = bool(re.search(dialect.caches_at_marks, model, re.IGNORECASE))

    def body(self, request: Request) -> bytes:
        dialect = self._dialect
        fields: JsonObject = {"model": self._model, "stream": True}
        if dialect.takes_stream_options:
            fields["stream_options"] = {"include_usage": True}
        if request.max_tokens is not None:
            fields[dialect.max_tokens_field] = request.max_tokens
        if request.effort:
            fields |= dialect.effort(request.effort)
        if self._model.lower().startswith(dialect.caches_on_request):
            fields |= CACHE_MARK
        if self._sends_cache_key and (key := cache_key(request)):
            fields["prompt_cache_key"] = key
        if request.tools:
            fields["tools"] = self._tools(request.tools)
        system = [_plain("system", request.system)] if request.system.strip() else []
        messages = self._roles.arrange(images_after_results(request.messages))
        encoded = self._history.encode(messages)
        if self._marks_cache:
            system = [_marked(message) for message in system]
            marks = _places_to_mark(messages)
            encoded = [_marked(each) if i in marks else each for i, each in enumerate(encoded)]
        return with_list(fields, "messages", [*system, *encoded])

    def adapt(self, error_text: str) -> bool:
        """Write the history as this error asks from now on. False if it asks nothing new."""
        if self._sends_cache_key and "prompt_cache_key" in error_text:
            self._sends_cache_key = False
        elif self._marks_cache and _MARKS_REFUSED.search(error_text):
            self._marks_cache = False
        elif _WANTS_SHORT_IDS.search(error_text) and self._ids.allowed != MISTRAL_CALL_ID:
            self._ids = CallIds(MISTRAL_CALL_ID)
        elif not self.echo.learn_from(error_text):
            return False
        self._history = EncodedHistory(self._encode)
        return True

    def _tools(self, specs: Sequence[ToolSpec]) -> list[JsonObject]:
        if (most := self._dialect.most_tools) and len(specs) > most:
            raise ProviderError(
                f"This provider takes at most {most} tools, and there are {len(specs)}. "
                "Set code_mode = true in [agent], or offer fewer tools."
            )
        return [_tool(spec) for spec in specs]

    def _encode(self, message: Message) -> bytes:
        match message:
            case UserMessage() if message.images:
                return _with_images(message.model_text, message.images)
            case UserMessage():
                return _plain("user", message.model_text)
            case ToolResult():
                call_id = self._ids.fit(message.call_id)
                return to_json({"role": "tool", "tool_call_id": call_id, "content": message.text})
            case AssistantMessage():
                return self._assistant(message)

    def _assistant(self, message: AssistantMessage) -> bytes:
        fields: JsonObject = {"role": "assistant", **self.echo.fields(message)}
        if calls := [self._call(call, is_first=i == 0) for i, call in enumerate(message.calls)]:
            fields["tool_calls"] = calls
        return to_json(fields)

    def _call(self, call: ToolCall, *, is_first: bool) -> JsonObject:
        function = {"name": fit_name(call.name), "arguments": to_json(call.arguments).decode()}
        fields: JsonObject = {"id": self._ids.fit(call.id), "type": "function"}
        fields["function"] = function
        if extra := self.echo.extra_content(call, is_first=is_first):
            fields["extra_content"] = extra
        return fields


def _places_to_mark(messages: Sequence[Message]) -> set[int]:
    """Where this request ends, and where the previous one did, as a mark looks back only so far."""
    replies = [i for i, message in enumerate(messages) if isinstance(message, AssistantMessage)]
    return {len(messages) - 1, *(i - 1 for i in replies[-1:])}


def _marked(encoded: bytes) -> bytes:
    """The message with a cache mark on its last part."""
    message = json.loads(encoded)
    if not message["content"]:
        return encoded
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    message["content"][-1] |= CACHE_MARK
    return to_json(message)


def _tool(spec: ToolSpec) -> JsonObject:
    function = {
        "name": fit_name(spec.name),
        "description": spec.description,
        "parameters": {"type": "object", **spec.parameters},
    }
    return {"type": "function", "function": function}


def _plain(role: str, text: str) -> bytes:
    return to_json({"role": role, "content": text})


def _with_images(text: str, images: Sequence[Image]) -> bytes:
    parts: list[JsonObject] = [{"type": "text", "text": text}] if text.strip() else []
    parts += ({"type": "image_url", "image_url": {"url": data_url(image)}} for image in images)
    return to_json({"role": "user", "content": parts})


class CallIds:
    """Replaces the call ids that a vendor would refuse, whichever model made them.

    The same id always gets the same replacement, and two ids never share one.
    """

    def __init__(self, allowed: str) -> None:
        self.allowed = allowed
        self._given: dict[str, str] = {}
        self._taken: set[str] = set()

    def fit(self, call_id: str) -> str:
        if call_id not in self._given:
            fitted = call_id
            attempts = count()
            while fitted in self._taken or not re.fullmatch(self.allowed, fitted):
                seed = f"{next(attempts)} {call_id}".encode(errors="surrogatepass")
                # Nine letters or digits is Mistral's rule, and passes every other.
                fitted = hashlib.sha256(seed).hexdigest()[:9]
            self._given[call_id] = fitted
            self._taken.add(fitted)
        return self._given[call_id]
