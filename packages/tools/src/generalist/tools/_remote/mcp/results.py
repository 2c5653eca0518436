"""What a server returned, as a value for a script."""

import base64
from collections.abc import Iterable
from typing import Any
from zlib import crc32

from generalist.core import Image, Redactor, ToolContext
from generalist.core._internal import JsonObject

_PNG = b"\x89PNG\r\n\x1a\n"


def masked(value: Any, redactor: Redactor) -> Any:
    """A JSON value without the secrets."""
    if not redactor.secrets:
        return value
    if isinstance(value, dict):
        return {redactor.mask(key): masked(item, redactor) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item, redactor) for item in value]
    return redactor.mask(value) if isinstance(value, str) else value


def value_of(blocks: Iterable[JsonObject], source: str, context: ToolContext) -> str | list[object]:
    """Text, with pictures shown to the model. If some part is other bytes, a list of the parts."""
    parts = [_part(block.get("resource", block), source, context) for block in blocks]
    texts = [part for part in parts if isinstance(part, str)]
    return "\n".join(texts) if len(texts) == len(parts) else parts


def _part(block: JsonObject, source: str, context: ToolContext) -> object:
    if "text" in block:
        return block["text"]
    if block.get("type") == "resource_link":
        return f"[resource {block['uri']}: {block.get('description') or block['name']}]"
    encoded = block.get("data") or block.get("blob", "")
    kind = block.get("mimeType", "")
    try:
        content = base64.b64decode(encoded)
        if kind.startswith("text/"):
            return content.decode()
        image = Image.from_bytes(_mended(content), source)
    except ValueError:
        return {"mimeType": kind, "base64": encoded}
    context.show(image)
    return str(image)


def _mended(content: bytes) -> bytes:
    """A PNG less any optional chunk with a wrong checksum, as browsers read it.

    The protocol's own example server sends one, and strict decoders refuse the whole picture.
    """
    if not content.startswith(_PNG):
        return content
    kept = [_PNG]
    start = len(_PNG)
    while start < len(content) and len(kept) < 100:  # Such chunks come first.
        end = start + 12 + int.from_bytes(content[start : start + 4])
        chunk = content[start:end]
        start = end
        broken = chunk[4:5].islower() and crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:])
        kept.append(b"" if broken else chunk)
    return b"".join(kept) + content[start:]
