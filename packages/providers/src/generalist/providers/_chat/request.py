"""Requests in the Chat Completions format."""

from generalist.core import (
    AssistantMessage,
    JsonObject,
    Message,
    Reasoning,
    Request,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from generalist.providers._wire.encoding import (
    EncodedHistory,
    fit_id,
    fit_name,
    to_json,
    with_list,
)


class ChatWriter:
    def __init__(self, model: str, max_tokens_field: str) -> None:
        self._model, self._max_tokens_field = model, max_tokens_field
        self._history = EncodedHistory(_encode)

    def body(self, request: Request) -> bytes:
        fields: JsonObject = {
            "model": self._model,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.max_tokens is not None:
            fields[self._max_tokens_field] = request.max_tokens
        if request.tools:
            fields["tools"] = [_tool(spec) for spec in request.tools]
        messages = [_plain("system", request.system), *self._history.encode(request.messages)]
        return with_list(fields, "messages", filter(None, messages))


def _tool(spec: ToolSpec) -> JsonObject:
    function = {
        "name": fit_name(spec.name),
        "description": spec.description,
        "parameters": {"type": "object", **spec.parameters},
    }
    return {"type": "function", "function": function}


def _encode(message: Message) -> bytes:
    """The message, or nothing if it is empty."""
    match message:
        case UserMessage():
            return _plain("user", message.model_text) if message.text.strip() else b""
        case ToolResult():
            call_id = fit_id(message.call_id)
            return to_json({"role": "tool", "tool_call_id": call_id, "content": message.text})
        case AssistantMessage():
            return _assistant(message)


def _plain(role: str, text: str) -> bytes:
    return to_json({"role": role, "content": text}) if text.strip() else b""


def _assistant(message: AssistantMessage) -> bytes:
    text = message.text if message.text.strip() else None
    if not text and not message.calls:
        return b""
    fields: JsonObject = {"role": "assistant", "content": text}
    for block in message.content:
        if isinstance(block, Reasoning) and block.opaque:
            if block.opaque.get("echo") == "reasoning_content":
                fields["reasoning_content"] = block.text
            if details := block.opaque.get("reasoning_details"):
                fields["reasoning_details"] = details
    if message.calls:
        fields["tool_calls"] = [_call(call) for call in message.calls]
    return to_json(fields)


def _call(call: ToolCall) -> JsonObject:
    function = {"name": fit_name(call.name), "arguments": to_json(call.arguments).decode()}
    return {"id": fit_id(call.id), "type": "function", "function": function}
