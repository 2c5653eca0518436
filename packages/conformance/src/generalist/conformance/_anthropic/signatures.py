"""Signatures that bind thinking to the conversation before it.

A signature is `LINK.CONTENT.PREFIX`: digests of the previous signature, of the thinking itself,
and of all else that came before. It needs no stored state, so any server can verify it.
"""

import hashlib
import json

from generalist.conformance._script import Json
from generalist.conformance._wire import require

THINKING = ("thinking", "redacted_thinking")


def blocks(content: str | list[Json] | None) -> list[Json]:
    """Content as a list of blocks, which a plain string is short for."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class Signer:
    """Verifies the thinking in a request, then signs the thinking in its reply."""

    def __init__(self, body: Json) -> None:
        self._prefix = hashlib.sha256()
        self._last: str | None = None
        for tool in body.get("tools", []):
            self._absorb("tool", tool)
        for block in blocks(body.get("system")):
            self._absorb("system", block)
        for m, message in enumerate(body["messages"]):
            for b, block in enumerate(blocks(message["content"])):
                if block["type"] in THINKING:
                    self._verify(block, f"messages.{m}.content.{b}")
                else:
                    self._absorb(message["role"], block)

    def sign(self, thinking: str | None) -> str:
        """Sign the next block, whose thinking is `None` if it is redacted."""
        self._last = ".".join(self._parts(thinking))
        return self._last

    def _parts(self, thinking: str | None) -> list[str]:
        return [_digest(self._last), _digest(thinking), self._prefix.hexdigest()[:24]]

    def _absorb(self, role: str, block: Json) -> None:
        self._prefix.update(json.dumps([role, _unmarked(block)], sort_keys=True).encode())

    def _verify(self, block: Json, where: str) -> None:
        redacted = block["type"] == "redacted_thinking"
        field = "data" if redacted else "signature"
        require(block.get(field), f"{where}.{block['type']}.{field}: Field required")
        invalid = f"{where}: Invalid `{field}` in `{block['type']}` block"
        link, content, prefix = self._parts(None if redacted else block["thinking"])
        given = block[field].split(".")
        require(len(given) == 3 and given[1] == content, invalid)
        # The first block may have lost those before it; no later one may.
        linked = self._last is None or given[0] == link
        require(
            linked and given[2] == prefix,
            f"{invalid}. The block is bound to a different conversation.",
        )
        self._last = block[field]


def _digest(text: str | None) -> str:
    return hashlib.sha256(json.dumps(text).encode()).hexdigest()[:24]


def _unmarked(block: Json) -> Json:
    plain = {key: value for key, value in block.items() if key != "cache_control"}
    if block.get("type") == "tool_result":
        plain["content"] = [_unmarked(part) for part in blocks(block.get("content"))]
    return plain
