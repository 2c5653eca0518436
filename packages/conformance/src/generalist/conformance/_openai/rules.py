"""What Chat Completions refuses in a request body: OpenAI's rules, and Ollama's on history."""

import json
import re

from generalist.conformance._images import MEGABYTE, data_in, read_picture
from generalist.conformance._script import Json
from generalist.conformance._wire import Rejected, ScriptedService, require

TOOL_NAME = "^[a-zA-Z0-9_-]{1,64}$"
ROLES = ("system", "developer", "user", "assistant", "tool")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def check(body: Json, service: ScriptedService) -> None:
    _check_options(body, service)
    if "tools" in body:
        _check_tools(body["tools"])
    require(body.get("messages"), "Invalid 'messages': expected an array with minimum length 1.")
    for index, message in enumerate(body["messages"]):
        _check_message(message, f"messages[{index}]")
    for url in image_urls(body):
        check_image(url, service)
    _check_pairing(body["messages"])


def check_image(url: str, service: ScriptedService) -> None:
    require(service.vision, "Invalid content type. image_url is only supported by certain models.")
    if read_picture(data := data_in(url)) is None:
        raise Rejected(
            "You uploaded an unsupported image. Please make sure your image has one of the "
            "following formats: ['png', 'jpeg', 'gif', 'webp'].",
            code="invalid_image_format",
        )
    if len(data) > 20 * MEGABYTE:
        raise Rejected("Your image is too large: it must be below 20 MB.", code="image_too_large")


def image_urls(body: Json) -> list[str]:
    contents = (message.get("content") for message in body["messages"])
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def _check_options(body: Json, service: ScriptedService) -> None:
    require(
        body.get("stream") or body.get("stream_options") is None,
        "The 'stream_options' parameter is only allowed when 'stream' is enabled.",
    )
    for name in ("max_tokens", "max_completion_tokens"):
        if (wanted := body.get(name)) is not None:
            require(type(wanted) is int and wanted > 0, f"Invalid '{name}': expected 1 or more.")
            require(
                wanted <= service.max_tokens,
                f"{name} is too large: {wanted}. This model supports at most "
                f"{service.max_tokens} completion tokens, whereas you provided {wanted}.",
            )


def _check_tools(tools: list[Json]) -> None:
    require(tools, "Invalid 'tools': empty array. Expected an array with minimum length 1.")
    names = [tool["function"]["name"] for tool in tools]
    for index, name in enumerate(names):
        require(tools[index]["type"] == "function", f"Invalid 'tools[{index}].type'.")
        require(
            re.fullmatch(TOOL_NAME, name),
            f"Invalid 'tools[{index}].function.name': string does not match pattern. "
            f"Expected a string that matches the pattern '{TOOL_NAME}'.",
        )
    require(len(set(names)) == len(names), "Invalid 'tools': function names must be unique.")


def _check_message(message: Json, where: str) -> None:
    role = message["role"]
    content = message.get("content")
    require(role in ROLES, f"Invalid value for '{where}.role': '{role}'.")
    calls = message.get("tool_calls")
    require(calls != [], f"Invalid '{where}.tool_calls': empty array.")
    require(
        isinstance(content, str | list) or (content is None and calls),
        f"Invalid value for '{where}.content': expected a string, got {json.dumps(content)}.",
    )
    if role == "tool" and isinstance(content, list):
        require(
            all(part["type"] == "text" for part in content),
            f"Invalid '{where}.content': messages with role 'tool' can only hold text.",
        )
    for index, call in enumerate(calls or []):
        _check_call(call, f"{where}.tool_calls[{index}]")


def _check_call(call: Json, where: str) -> None:
    require(0 < len(call["id"]) <= 40, f"Invalid '{where}.id': expected 1 to 40 characters.")
    require(call["type"] == "function", f"Invalid '{where}.type'.")
    require(call["function"]["name"], f"Invalid '{where}.function.name': empty string.")
    try:
        arguments = json.loads(call["function"]["arguments"])
    except (TypeError, ValueError):
        arguments = None
    require(isinstance(arguments, dict), f"{where}: invalid tool call arguments")


def _check_pairing(messages: list[Json]) -> None:
    waiting: set[str] = set()
    for message in messages:
        if message["role"] == "tool":
            require(
                message["tool_call_id"] in waiting,
                "Invalid parameter: messages with role 'tool' must be a response to a preceding "
                "message with 'tool_calls'.",
            )
            waiting.remove(message["tool_call_id"])
        else:
            _require_answered(waiting)
            ids = [call["id"] for call in message.get("tool_calls") or []]
            waiting = set(ids)
            require(len(waiting) == len(ids), "Invalid parameter: 'tool_calls' ids must be unique.")
    _require_answered(waiting)


def _require_answered(waiting: set[str]) -> None:
    require(
        not waiting,
        "An assistant message with 'tool_calls' must be followed by tool messages responding to "
        "each 'tool_call_id'. The following tool_call_ids did not have response messages: "
        + ", ".join(sorted(waiting)),
    )
