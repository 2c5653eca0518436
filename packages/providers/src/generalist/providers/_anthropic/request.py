"""Requests in the Anthropic Messages format."""

from dataclasses import dataclass

from generalist.core import (
    AssistantMessage,
    Block,
    Image,
    Message,
    Reasoning,
    Request,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from generalist.core._internal import JsonObject
from generalist.providers._wire.encoding import (
    EncodedHistory,
    fit_id,
    fit_name,
    to_json,
    with_list,
)

_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_THINKING = ("thinking", "redacted_thinking")


@dataclass(frozen=True, slots=True)
class _Turn:
    role: str
    blocks: list[JsonObject]
    encoded: bytes

    def marked(self) -> bytes:
        blocks = list(self.blocks)
        last = max(i for i, block in enumerate(blocks) if block["type"] not in _THINKING)
        blocks[last] = blocks[last] | _CACHE_MARK
        return to_json(blocks)[1:-1]


class MessagesWriter:
    def __init__(self, model: str) -> None:
        self._model = model
        self._history = EncodedHistory(_turn)

    def body(self, request: Request, max_tokens: int, thinking: JsonObject) -> bytes:
        fields: JsonObject = {"model": self._model, "max_tokens": max_tokens, "stream": True}
        fields |= thinking
        if request.tools:
            fields["tools"] = [_tool(spec) for spec in request.tools]
        if request.system.strip():
            fields["system"] = _text(request.system)
        if prefix := fields.get("system") or fields.get("tools"):
            prefix[-1] |= _CACHE_MARK
        turns = [turn for turn in self._history.encode(request.messages) if turn.blocks]
        if "budget_tokens" in fields.get("thinking", ()) and _began_without_thinking(turns):
            del fields["thinking"]
        return with_list(fields, "messages", _messages(turns))


def _began_without_thinking(turns: list[_Turn]) -> bool:
    """Older models cannot start to think in the middle of a run of tool calls."""
    first = None
    for turn in reversed(turns):
        if turn.role == "assistant":
            if not any(block["type"] == "tool_use" for block in turn.blocks):
                break
            first = turn
        elif turn.role == "user":
            break
    return first is not None and first.blocks[0]["type"] not in _THINKING


def _messages(turns: list[_Turn]) -> list[bytes]:
    # A mark looks back only 20 blocks, and one round can add more. So the place where the
    # previous request ended, just before the latest reply, is marked again.
    replies = [i for i, turn in enumerate(turns) if turn.role == "assistant"]
    marks = {len(turns) - 1, *(i - 1 for i in replies[-1:])}
    groups: list[tuple[str, list[bytes]]] = []
    for i, turn in enumerate(turns):
        # The results of one reply share a message. Nothing else is merged, so that a new prompt
        # never changes a message that has been sent.
        if not (turn.role == "results" and groups and groups[-1][0] == "results"):
            groups.append((turn.role, []))
        groups[-1][1].append(turn.marked() if i in marks else turn.encoded)
    return [
        b'{"role":"%b","content":[%b]}'
        % (b"assistant" if role == "assistant" else b"user", b",".join(blocks))
        for role, blocks in groups
    ]


def _turn(message: Message) -> _Turn:
    match message:
        case UserMessage():
            text = message.model_text if message.text.strip() or message.attachments else ""
            role = "user"
            blocks = [*map(_image, message.images), *_text(text)]
        case ToolResult():
            role = "results"
            blocks = [_result(message)]
        case AssistantMessage():
            role = "assistant"
            blocks = _reply(message)
    return _Turn(role, blocks, to_json(blocks)[1:-1])


def _text(text: str) -> list[JsonObject]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _image(image: Image) -> JsonObject:
    source = {"type": "base64", "media_type": image.media_type, "data": image.data}
    return {"type": "image", "source": source}


def _result(result: ToolResult) -> JsonObject:
    block: JsonObject = {"type": "tool_result", "tool_use_id": fit_id(result.call_id)}
    if result.images:
        # An error may hold only text, so here the text has to say that it is one.
        failure = "" if result.outcome == "ok" else "The call failed.\n"
        return block | {"content": [*_text(failure + result.text), *map(_image, result.images)]}
    block["content"] = result.text if result.text.strip() else "(no output)"
    return block if result.outcome == "ok" else block | {"is_error": True}


def _reply(message: AssistantMessage) -> list[JsonObject]:
    blocks = [wire for block in message.content for wire in _blocks(block)]
    # Thinking that led to nothing, as in a reply cut short, would leave an empty message.
    return blocks if any(block["type"] not in _THINKING for block in blocks) else []


def _blocks(block: Block) -> list[JsonObject]:
    match block:
        case Text():
            return _text(block.text)
        case ToolCall():
            name = fit_name(block.name)
            call_id = fit_id(block.id)
            return [{"type": "tool_use", "id": call_id, "name": name, "input": block.arguments}]
        case Reasoning(opaque={"signature": signature}):
            return [{"type": "thinking", "thinking": block.text, "signature": signature}]
        case Reasoning(opaque={"redacted": data}):
            return [{"type": "redacted_thinking", "data": data}]
    return []


def _tool(spec: ToolSpec) -> JsonObject:
    return {
        "name": fit_name(spec.name),
        "description": spec.description,
        "input_schema": _plain_root(spec.parameters),
    }


def _plain_root(schema: JsonObject) -> JsonObject:
    """One combinator at a schema's root fails the whole request, so lift out its properties."""
    root = {"type": "object"} | {k: v for k, v in schema.items() if k not in _COMBINATORS}
    branches = [branch for key in _COMBINATORS for branch in schema.get(key, ())]
    if not branches:
        return root
    parts = [part.get("properties", {}) for part in [*branches, root] if isinstance(part, dict)]
    return root | {"properties": {name: value for part in parts for name, value in part.items()}}
