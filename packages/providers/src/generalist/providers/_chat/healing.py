"""Mending replies and requests where the meaning of the model or the server is certain."""

import re

from generalist.core import ProviderError, Request, ToolResult
from generalist.providers._http.failures import RolesRefused

_CLOSING_LINE = re.compile(r"^</think>[ \t]*(?:[\r\n]+|\Z)", re.MULTILINE)
_NO_ROOM = re.compile(r"is too large.*length is (\d{1,9}) tokens.* has (\d{1,9}) input tokens")
_NO_SYSTEM_ROLE = re.compile(r"system (role|messages?) (is |are )?not supported", re.IGNORECASE)


def split_unopened_thought(text: str, request: Request) -> tuple[str, str]:
    """The reasoning and the answer, from a model whose template wrote the `<think>` itself.

    The tag might be quoted instead, so it must be the only one, on a line of its own outside a
    code block, in a conversation that has never mentioned it.
    """
    closing = _CLOSING_LINE.search(text) if text.count("think>") == 1 else None
    if closing is None or text.count("```", 0, closing.start()) % 2:
        return "", text
    if any("think>" in message.text for message in request.messages):
        return "", text
    return text[: closing.start()].strip(), text[closing.end() :]


def cap_that_fits(error: ProviderError, request: Request) -> int | None:
    """The room that is left, when vLLM refuses an output cap that would overrun its window."""
    sizes = _NO_ROOM.search(str(error))
    room = int(sizes[1]) - int(sizes[2]) if sizes else 0
    return room if 0 < room < (request.max_tokens or 0) else None


def refuses_system_role(error: ProviderError, request: Request) -> bool:
    """Whether the model's chat template has no place for the system message of this request."""
    if not request.system:
        return False
    if _NO_SYSTEM_ROLE.search(str(error)):
        return True
    # The other roles always alternate, so only a result or the system message can be at fault.
    has_results = any(isinstance(message, ToolResult) for message in request.messages)
    return isinstance(error, RolesRefused) and not has_results
