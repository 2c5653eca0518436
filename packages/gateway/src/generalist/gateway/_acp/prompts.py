"""An editor's prompt, as a line to submit and the context that goes with it."""

import base64
import binascii
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from acp import schema

from generalist.core import Agent, Attachment, CommandError, Image, UserMessage
from generalist.core._internal import clip, one_line

_MOST_IMAGES = 20


def read_prompt(blocks: Sequence[object], agent: Agent) -> tuple[str, UserMessage | None]:
    """Only what was typed or linked is in the line, so no `@` in a file's text names a file."""
    line = ""
    texts = []
    images = []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                line += block.text
            case schema.ResourceContentBlock():
                line += f" {_mention(block.uri)} "
            case schema.ImageContentBlock():
                images.append(_image(block.data, _name(block.uri or "image")))
            case schema.EmbeddedResourceContentBlock(
                resource=schema.BlobResourceContents() as blob
            ):
                images.append(_image(blob.blob, _name(blob.uri)))
            case schema.EmbeddedResourceContentBlock(
                resource=schema.TextResourceContents() as text
            ):
                line += f" `{_name(text.uri)}` "
                texts.append(text)
            case _:
                raise CommandError("A prompt can hold text, files and images, but not sound.")
    if len(images) > _MOST_IMAGES:
        raise CommandError(f"A prompt can hold {_MOST_IMAGES} images. Send fewer.")
    if not (texts or images):
        return line.strip(), None
    # As with `@`: half of what is allowed before compaction, at four characters a token.
    share = agent.context.soft_cap * 2 // max(len(texts), 1)
    mask = agent.gate.redactor().mask
    files = tuple(
        Attachment("file", _name(each.uri), clip(_encodable(mask(each.text)), share))
        for each in texts
    )
    note = UserMessage("The user attached this.", "host", files, images=tuple(images))
    return line.strip() or "See what is attached.", note


def _mention(uri: str) -> str:
    parts = urlsplit(uri)
    is_file = parts.scheme == "file" and not {'"', "\n"} & set(path := unquote(parts.path))
    return f'@"{path}"' if is_file else uri


def _name(uri: str) -> str:
    return one_line(unquote(uri.removeprefix("file://")), 500).replace("`", "'")


def _image(data: str, name: str) -> Image:
    try:
        return Image.from_bytes(base64.b64decode(data), name)
    except (ValueError, binascii.Error) as error:
        raise CommandError(f"Cannot attach {name}: {error}.") from None


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
