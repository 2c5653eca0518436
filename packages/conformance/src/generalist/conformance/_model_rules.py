"""Rules that come with a model, whichever server or gateway it is behind."""

import re
from collections.abc import Iterable

from generalist.conformance._script import Json
from generalist.conformance._wire import require

RESERVED_AT_OPENAI = "python"


def check_tool_names(body: Json) -> None:
    """OpenAI's models have a built-in tool whose name no function may take."""
    names = [tool.get("function", tool).get("name") for tool in body.get("tools") or []]
    require(
        RESERVED_AT_OPENAI not in names,
        f"The function name '{RESERVED_AT_OPENAI}' is reserved for use by this model. "
        "Please use a different function name.",
    )


def check_model_rules(body: Json) -> None:
    """Takes a body of any API that has passed that API's own checks."""
    model = body["model"].lower()
    if re.match(r"(openai/)?gpt-\d", model):
        check_tool_names(body)
    elif "stral" in model:
        _require_alternation(
            [role for role in _roles(body) if role not in ("calls", "tool")],
            "After the optional system message, conversation roles must alternate user and "
            "assistant roles except for tool calls and results.",
        )
        _require_short_ids(body)
    elif "gemma" in model:
        _require_alternation(
            _roles(body), "Conversation roles must alternate user/assistant/user/assistant/..."
        )


def _require_alternation(roles: list[str], complaint: str) -> None:
    """Every other message is the user's, starting with the first."""
    require(all((role == "user") == (i % 2 == 0) for i, role in enumerate(roles)), complaint)


def _require_short_ids(body: Json) -> None:
    calls = [call for each in body.get("messages", ()) for call in each.get("tool_calls") or ()]
    require(
        all(re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"]) for call in calls),
        "Tool call IDs should be alphanumeric strings with length 9!",
    )


def _roles(body: Json) -> list[str]:
    """The roles that a chat template would see after the system message.

    An assistant message with calls has the role "calls".
    """
    if "messages" in body:
        roles = [role for message in body["messages"] for role in _roles_of_message(message)]
    elif isinstance(body["input"], str):
        roles = ["user"]
    else:
        roles = _roles_of_items(body["input"])
    return roles[1:] if roles[0] == "system" else roles


def _roles_of_message(message: Json) -> list[str]:
    content = message.get("content")
    kinds = [block["type"] for block in content] if isinstance(content, list) else ["text"]
    if message.get("tool_calls") or "tool_use" in kinds:
        return ["calls"]
    results = ["tool"] * kinds.count("tool_result")
    return results if len(results) == len(kinds) else [*results, message["role"]]


def _roles_of_items(items: Iterable[Json]) -> list[str]:
    roles: list[str] = []
    for item in items:
        match item.get("type", "message"):
            case "message":
                roles.append(item["role"])
            case "function_call_output":
                roles.append("tool")
            case "function_call" if roles[-1:] in (["assistant"], ["calls"]):
                # The text and the calls of one reply are separate items, but one message.
                roles[-1] = "calls"
            case "function_call":
                roles.append("calls")
    return roles
