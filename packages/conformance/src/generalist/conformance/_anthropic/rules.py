"""What the Messages API refuses in a request body."""

import re
from collections.abc import Iterator
from itertools import groupby

from generalist.conformance._anthropic.signatures import THINKING, Signer, blocks
from generalist.conformance._images import MEGABYTE, read_picture
from generalist.conformance._script import Json
from generalist.conformance._wire import Rejected, ScriptedService, require

TOOL_NAME = "^[a-zA-Z0-9_-]{1,128}$"
CALL_ID = "^[a-zA-Z0-9_-]+$"
BLOCK_TYPES = {
    "user": ("text", "image", "document", "search_result", "tool_result"),
    "assistant": ("text", "tool_use", *THINKING),
}


def check(body: Json, service: ScriptedService, paused: bool) -> None:
    """`paused` says that the last reply was a `pause_turn`, so it may come back as it is."""
    _check_options(body, service)
    _check_thinking(body, service)
    _check_tools(body.get("tools", []))
    for index, block in enumerate(blocks(body.get("system") or None)):
        _check_block(block, f"system.{index}")
    _check_messages(body.get("messages", []))
    require(
        paused or body["messages"][-1]["role"] == "user",
        "This model does not support assistant message prefill. "
        "The conversation must end with a user message.",
    )
    _check_pairing(body["messages"])
    _check_images(body, service)
    _check_cache_marks(body)
    Signer(body)


def _check_options(body: Json, service: ScriptedService) -> None:
    require("max_tokens" in body, "max_tokens: Field required")
    wanted = body["max_tokens"]
    require(type(wanted) is int and wanted > 0, "max_tokens: Input should be a positive integer")
    require(
        wanted <= service.max_tokens,
        f"max_tokens: {wanted} > {service.max_tokens}, which is the maximum allowed number of "
        f"output tokens for {body['model']}",
    )
    for name in ("temperature", "top_p", "top_k", "stream_options"):
        require(name not in body, f"{name}: Extra inputs are not permitted")


def _check_thinking(body: Json, service: ScriptedService) -> None:
    thinking = body.get("thinking", {"type": "disabled"})
    mode = thinking["type"]
    require(
        mode in ("disabled", service.thinking),
        f'"thinking.type.{mode}" is not supported for this model.',
    )
    if mode == "enabled":
        require(
            1024 <= thinking["budget_tokens"] < body["max_tokens"],
            "thinking.budget_tokens: must be at least 1024 and less than `max_tokens`",
        )
    if "effort" in body.get("output_config", {}):
        require(service.thinking == "adaptive", "This model does not support the effort parameter.")


def _check_tools(tools: list[Json]) -> None:
    for index, tool in enumerate(tools):
        _check_pattern(tool["name"], TOOL_NAME, f"tools.{index}.name")
        schema = tool["input_schema"]
        where = f"tools.{index}.input_schema"
        require(schema.get("type") == "object", f"{where}.type: Input should be 'object'")
        require(
            not schema.keys() & {"oneOf", "allOf", "anyOf"},
            f"{where}: input_schema does not support oneOf, allOf, or anyOf at the top level",
        )
    require(
        len({tool["name"] for tool in tools}) == len(tools), "tools: Tool names must be unique."
    )


def _check_messages(messages: list[Json]) -> None:
    require(messages, "messages: at least one message is required")
    for m, message in enumerate(messages):
        role = message["role"]
        require(role in BLOCK_TYPES, f'messages.{m}: Unexpected role "{role}"')
        require(message["content"], f"messages.{m}: all messages must have non-empty content")
        for b, block in enumerate(blocks(message["content"])):
            where = f"messages.{m}.content.{b}"
            require(
                block["type"] in BLOCK_TYPES[role],
                f"{where}: `{block['type']}` blocks cannot be in `{role}` messages",
            )
            _check_block(block, where)


def _check_block(block: Json, where: str) -> None:
    match block["type"]:
        case "text":
            require(block["text"], f"{where}: text content blocks must be non-empty")
            require(
                block["text"].strip(),
                f"{where}: text content blocks must contain non-whitespace text",
            )
        case "tool_use":
            _check_pattern(block["id"], CALL_ID, f"{where}.tool_use.id")
            require(
                block["name"], f"{where}.tool_use.name: String should have at least 1 character"
            )
            require(
                isinstance(block["input"], dict),
                f"{where}.tool_use.input: Input should be a valid dictionary",
            )
        case "tool_result":
            _check_result(block, f"{where}.tool_result")


def _check_result(block: Json, where: str) -> None:
    parts = blocks(block.get("content") or None)
    if block.get("is_error"):
        require(parts, f"{where}: content cannot be empty if `is_error` is true")
        require(
            all(part["type"] == "text" for part in parts),
            f"{where}: all content must be type `text` if `is_error` is true",
        )
    for index, part in enumerate(parts):
        _check_block(part, f"{where}.content.{index}")


def _check_pattern(text: str, pattern: str, where: str) -> None:
    require(re.fullmatch(pattern, text), f"{where}: String should match pattern '{pattern}'")


def _turns(messages: list[Json]) -> Iterator[tuple[int, list[Json]]]:
    """Merge neighbours with one role, as the API does, giving each turn's first index."""
    for _, group in groupby(range(len(messages)), lambda index: messages[index]["role"]):
        indexes = list(group)
        yield indexes[0], [b for index in indexes for b in blocks(messages[index]["content"])]


def _check_pairing(messages: list[Json]) -> None:
    waiting: list[str] = []
    seen: set[str] = set()
    for index, content in _turns(messages):
        _check_answers(content, waiting, f"messages.{index}")
        waiting = [block["id"] for block in content if block["type"] == "tool_use"]
        for call in waiting:
            require(call not in seen, f"messages.{index}: `tool_use` ids must be unique")
            seen.add(call)
    _check_answers([], waiting, f"messages.{len(messages)}")


def _check_answers(content: list[Json], waiting: list[str], where: str) -> None:
    answers = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
    orphans = sorted(set(answers) - set(waiting))
    require(
        not orphans,
        f"{where}: unexpected `tool_use_id` found in `tool_result` blocks: {', '.join(orphans)}. "
        "Each `tool_result` block must have a corresponding `tool_use` block in the previous "
        "message.",
    )
    require(len(set(answers)) == len(answers), f"{where}: each tool_use must have a single result")
    leading = {block.get("tool_use_id") for block in content[: len(answers)]}
    missing = [call for call in waiting if call not in leading]
    require(
        not missing,
        f"{where}: `tool_use` ids were found without `tool_result` blocks immediately after: "
        f"{', '.join(missing)}. Each `tool_use` block must have a corresponding `tool_result` "
        "block in the next message.",
    )


def _markable(body: Json) -> Iterator[Json]:
    """Everything that could carry a cache mark, in prefix order."""
    yield from body.get("tools", [])
    yield from blocks(body.get("system"))
    for message in body["messages"]:
        for block in blocks(message["content"]):
            if block["type"] == "tool_result":
                yield from blocks(block.get("content"))
            yield block
    yield body


def _check_images(body: Json, service: ScriptedService) -> None:
    sources = [block["source"] for block in _markable(body) if block.get("type") == "image"]
    require(service.vision or not sources, f"'{body['model']}' does not support image input.")
    require(len(sources) <= 100, f"Too much media: {len(sources)} images > 100")
    side, scope = (2000, " for many-image requests") if len(sources) > 20 else (8000, "")
    for source in sources:
        size = len(source["data"])
        claimed = source["media_type"]
        require(size <= 5 * MEGABYTE, f"image exceeds 5 MB maximum: {size} bytes > 5242880 bytes")
        if (picture := read_picture(source["data"])) is None:
            raise Rejected("Could not process image")
        require(
            picture.media_type == claimed, f"Image does not match the provided media type {claimed}"
        )
        require(
            picture.side <= side,
            f"At least one of the image dimensions exceed max allowed size{scope}: {side} pixels",
        )


def _check_cache_marks(body: Json) -> None:
    marked = [item for item in _markable(body) if item.get("cache_control")]
    require(
        len(marked) <= 4,
        f"A maximum of 4 blocks with cache_control may be provided. Found {len(marked)}.",
    )
    require(
        all(item.get("type") not in THINKING for item in marked),
        "thinking.cache_control: Extra inputs are not permitted",
    )
    lifetimes = [item["cache_control"].get("ttl", "5m") for item in marked]
    require(
        lifetimes == sorted(lifetimes),
        "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block",
    )
