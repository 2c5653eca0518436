"""What a session gains from being in an editor: attached context, and files before and after."""

import asyncio
import base64
import binascii
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from generalist.core import (
    Attachment,
    CommandError,
    Event,
    Extension,
    Image,
    Session,
    ToolCall,
    ToolResult,
    UserMessage,
)
from generalist.core._internal import clip, one_line
from generalist.host.files import UnusableFile, read_text

WRITERS = ("write_file", "edit_file", "patch_file")
_MOST_IMAGES = 20


@dataclass(frozen=True, slots=True)
class CallProposed(Event):
    """A call has reached the gate. `before` is its file's text, if it writes one that is there."""

    call: ToolCall
    before: str | None


@dataclass(frozen=True, slots=True)
class FileChanged(Event):
    """A call has written a file. `before` is `None` if it is new."""

    call: ToolCall
    before: str | None
    after: str


class EditorExtension(Extension):
    """Gives the model what the editor attached, and tells of files that calls change.

    An editor shows a change as a diff of the whole file, so each file that a call writes is read
    before the call and after it.
    """

    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        self._before: dict[str, str | None] = {}
        self.context: UserMessage | None = None
        """What came with the prompt, for its turn to take."""

    def path_of(self, call: ToolCall) -> Path | None:
        name = call.arguments.get("path")
        if not (isinstance(name, str) and name.isprintable()):
            return None
        return self._cwd / os.path.expanduser(name)  # noqa: PTH111 (`Path` raises on an unknown user)

    async def turn_started(self, prompt: UserMessage | None) -> UserMessage | None:
        self._before.clear()
        context = self.context
        self.context = None
        return context

    async def before_tool(self, call: ToolCall) -> None:
        before = None
        if call.name in WRITERS and (path := self.path_of(call)):
            before = await asyncio.to_thread(_text_of, path)
            if before is not None or not await asyncio.to_thread(os.path.lexists, path):
                self._before[call.id] = before
        if self.host:
            self.host.emit(CallProposed(call, before))

    async def after_tool(self, call: ToolCall, result: ToolResult) -> None:
        if call.id in self._before and result.outcome == "ok" and (path := self.path_of(call)):
            before = self._before.pop(call.id)
            after = await asyncio.to_thread(_text_of, path)
            if self.host and after is not None:
                self.host.emit(FileChanged(call, before, after))


def _text_of(path: Path) -> str | None:
    try:
        return read_text(path, keep_line_ends=True)
    except (OSError, UnusableFile):
        return None


def read_prompt(blocks: Sequence[object], session: Session) -> tuple[str, UserMessage | None]:
    """An editor's prompt, as a line to submit and a message with what was attached.

    Only what was typed or linked is in the line, so no `@` in a file's text names a file.
    """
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
    share = session.attachment_room // max(len(texts), 1)
    files = tuple(
        Attachment("file", _name(each.uri), clip(_encodable(session.mask(each.text)), share))
        for each in texts
    )
    note = UserMessage("The user attached this.", "host", files, images=tuple(images))
    return line.strip() or "See what is attached.", note


def _mention(uri: str) -> str:
    parts = urlsplit(uri)
    path = unquote(parts.path)
    can_be_quoted = '"' not in path and "\n" not in path
    return f'@"{path}"' if parts.scheme == "file" and can_be_quoted else uri


def _name(uri: str) -> str:
    return one_line(unquote(uri.removeprefix("file://")), 500).replace("`", "'")


def _image(data: str, name: str) -> Image:
    try:
        return Image.from_bytes(base64.b64decode(data), name)
    except (ValueError, binascii.Error) as error:
        raise CommandError(f"Cannot attach {name}: {error}.") from None


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
