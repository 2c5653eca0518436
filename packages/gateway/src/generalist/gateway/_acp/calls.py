"""A tool call, as an editor shows it."""

from pathlib import Path
from typing import Any

from acp import schema

from generalist.core import Preview, ToolCall, sanitise
from generalist.core._internal import in_fence, reveal, summarise_call
from generalist.gateway._acp.editor import WRITERS

_KINDS = {
    "edit": WRITERS,
    "read": ("read_file", "list_directory", "view_image", "git_status", "git_diff", "git_log"),
    "search": ("grep", "glob", "web_search"),
    "execute": ("python", "bash", "process_start"),
    "fetch": ("http_fetch", "web_scrape", "web_extract", "web_crawl", "browser_navigate"),
}
_TAIL = 10_000


class CallView:
    """Each update replaces a call's content, so all of it is kept here."""

    def __init__(self, call: ToolCall, path: Path | None, before: str | None = None) -> None:
        self._call = call
        self._path = path
        self._input = _input(call, path, before)
        self._output = ""

    def start(self) -> schema.ToolCallStart:
        return schema.ToolCallStart(**self._fields(), status="pending")

    def for_permission(self, title: str) -> schema.ToolCallUpdate:
        return schema.ToolCallUpdate.model_validate(self._fields() | {"title": title})

    def running(self, more: str = "") -> schema.ToolCallProgress:
        self._output = (self._output + more)[-_TAIL:]
        return self._update("in_progress")

    def finished(self, text: str, *, is_ok: bool) -> schema.ToolCallProgress:
        self._output = text
        return self._update("completed" if is_ok else "failed")

    def _update(self, status: Any) -> schema.ToolCallProgress:
        output = [_block(sanitise(self._output).rstrip(), "")] if self._output.strip() else []
        return schema.ToolCallProgress(
            tool_call_id=self._call.id, status=status, content=[*self._input, *output]
        )

    def _fields(self) -> dict[str, Any]:
        call = self._call
        return {
            "tool_call_id": call.id,
            "title": f"{reveal(call.name)}: {summarise_call(call, 80)}".removesuffix(": "),
            "kind": next((kind for kind, names in _KINDS.items() if call.name in names), "other"),
            "content": self._input,
            "locations": [schema.ToolCallLocation(path=str(self._path))] if self._path else [],
        }


def diff(path: Path | None, before: str | None, after: str) -> schema.FileEditToolCallContent:
    return schema.FileEditToolCallContent(
        path=str(path), old_text=before and reveal(before), new_text=reveal(after)
    )


def _input(call: ToolCall, path: Path | None, before: str | None) -> list[Any]:
    """The whole of it, because the user may be asked to approve it."""
    content, old, new = (call.arguments.get(name) for name in ("content", "old", "new"))
    if path and call.name == "write_file" and isinstance(content, str):
        return [diff(path, before, content)]
    if path and call.name == "edit_file" and isinstance(old, str) and isinstance(new, str):
        everywhere = [_block("all=true", "")] if call.arguments.get("all") else []
        return [diff(path, old, new), *everywhere]
    preview = Preview.of(call)
    details = [_block(preview.details, "")] if preview.details else []
    return [*details, _block(preview.body, preview.kind)]


def _block(text: str, language: str) -> schema.ContentToolCallContent:
    content = schema.TextContentBlock(text=in_fence(text, language))
    return schema.ContentToolCallContent(content=content)
