"""Requests in the Chat Completions format."""

from collections.abc import Sequence

from generalist.core import (
    AssistantMessage,
    Image,
    JsonObject,
    Message,
    ProviderError,
    Reasoning,
    Request,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from generalist.providers._chat.dialects import Dialect
from generalist.providers._chat.ids import CallIds
from generalist.providers._chat.origin import Origin
from generalist.providers._wire.encoding import EncodedHistory, fit_name, to_json, with_list
from generalist.providers._wire.images import data_url

_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_BEFORE_CALLS = to_json({"role": "user", "content": "Continue."})
_AFTER_RESULTS = to_json({"role": "assistant", "content": "I have the results."})


class ChatWriter:
    def __init__(self, model: str, dialect: Dialect, origin: Origin) -> None:
        self._model, self._dialect, self._origin = model, dialect, origin
        self._ids = CallIds(dialect.call_id)
        self._history = EncodedHistory(self._prepare)

    def body(self, request: Request) -> bytes:
        dialect = self._dialect
        fields: JsonObject = {"model": self._model, "stream": True}
        if dialect.takes_stream_options:
            fields["stream_options"] = {"include_usage": True}
        if request.max_tokens is not None:
            fields[dialect.max_tokens_field] = request.max_tokens
        if request.effort:
            fields |= dialect.effort(request.effort)
        if self._model.startswith(dialect.caches_on_request):
            fields["cache_control"] = {"type": "ephemeral"}
        if request.tools:
            fields["tools"] = self._tools(request.tools)
        system = [_plain("system", request.system)] if request.system.strip() else []
        return with_list(fields, "messages", [*system, *self._messages(request.messages)])

    def _tools(self, specs: Sequence[ToolSpec]) -> list[JsonObject]:
        if (most := self._dialect.most_tools) and len(specs) > most:
            raise ProviderError(
                f"This provider takes at most {most} tools, and there are {len(specs)}. "
                "Set code_mode = true in [agent], or offer fewer tools."
            )
        return [_tool(spec) for spec in specs]

    def _messages(self, messages: Sequence[Message]) -> list[bytes]:
        """The history, with a placeholder wherever the vendor forbids two roles to meet."""
        dialect, previous, laid = self._dialect, "assistant", []
        for role, encoded in self._turns(messages):
            if role == "user" and previous == "tool" and not dialect.user_may_follow_tool:
                laid.append(_AFTER_RESULTS)
            if role == "calls" and previous == "assistant" and dialect.signs_calls:
                laid.append(_BEFORE_CALLS)
            laid.append(encoded)
            previous = role
        return laid

    def _turns(self, messages: Sequence[Message]) -> list[tuple[str, bytes]]:
        """A tool message holds only text, so the images of a round follow its last result."""
        turns: list[tuple[str, bytes]] = []
        images: list[Image] = []
        for turn, shown in self._history.encode(messages):
            if images and turn[0] != "tool":
                turns.append(("user", _from_tools(images)))
                images = []
            if shown:
                images += shown
            if turn[1]:
                turns.append(turn)
        return [*turns, ("user", _from_tools(images))] if images else turns

    def _prepare(self, message: Message) -> tuple[tuple[str, bytes], Sequence[Image]]:
        """All that `_turns` needs, so that it does little for each message of a long history."""
        encoded = self._encode(message)
        if isinstance(message, ToolResult):
            return ("tool", encoded), message.images
        if isinstance(message, UserMessage):
            return ("user", encoded), ()
        return ("calls" if message.calls else "assistant", encoded), ()

    def _encode(self, message: Message) -> bytes:
        """The message, or nothing if it is empty."""
        match message:
            case UserMessage() if message.images:
                return _with_images(message.model_text, message.images)
            case UserMessage():
                return _plain("user", message.model_text) if message.text.strip() else b""
            case ToolResult():
                call_id = self._ids.fit(message.call_id)
                return to_json({"role": "tool", "tool_call_id": call_id, "content": message.text})
            case AssistantMessage():
                return self._assistant(message)

    def _assistant(self, message: AssistantMessage) -> bytes:
        text = message.text if message.text.strip() else None
        if not text and not message.calls:
            return b""
        fields: JsonObject = {"role": "assistant", "content": text, **self._reasoning(message)}
        if calls := [self._call(call) for call in message.calls]:
            if self._dialect.signs_calls:
                calls[0].setdefault("extra_content", _UNSIGNED)
            fields["tool_calls"] = calls
        return to_json(fields)

    def _reasoning(self, message: AssistantMessage) -> JsonObject:
        rule = self._dialect.reasoning
        fields: JsonObject = {}
        if rule == "always":
            fields["reasoning_content"] = self._dialect.no_reasoning
        for block in message.content:
            if isinstance(block, Reasoning):
                opaque = self._origin.opaque(block)
                if opaque.get("echo") == "reasoning_content" and rule != "never":
                    fields["reasoning_content"] = block.text
                for key in ("reasoning_details", "extra_content"):
                    if opaque.get(key):
                        fields[key] = opaque[key]
        return fields

    def _call(self, call: ToolCall) -> JsonObject:
        function = {"name": fit_name(call.name), "arguments": to_json(call.arguments).decode()}
        fields: JsonObject = {"id": self._ids.fit(call.id), "type": "function"}
        fields["function"] = function
        if extra := self._origin.extra_content(call):
            fields["extra_content"] = extra
        return fields


def _tool(spec: ToolSpec) -> JsonObject:
    function = {
        "name": fit_name(spec.name),
        "description": spec.description,
        "parameters": {"type": "object", **spec.parameters},
    }
    return {"type": "function", "function": function}


def _plain(role: str, text: str) -> bytes:
    return to_json({"role": role, "content": text})


def _from_tools(images: Sequence[Image]) -> bytes:
    names = ", ".join(image.name for image in images)
    note = UserMessage(f"The images in the tool results above: {names}", "host")
    return _with_images(note.model_text, images)


def _with_images(text: str, images: Sequence[Image]) -> bytes:
    parts: list[JsonObject] = [{"type": "text", "text": text}] if text.strip() else []
    parts += ({"type": "image_url", "image_url": {"url": data_url(image)}} for image in images)
    return to_json({"role": "user", "content": parts})
