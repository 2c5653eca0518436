"""A session's events, as the updates that an editor draws."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from acp import schema

from generalist import core
from generalist.core import Event, Message, Preview, Session, SessionState, ToolCall, sanitise
from generalist.core._internal import in_fence, reveal, summarise_call
from generalist.gateway._acp.editor import WRITERS, CallProposed, EditorExtension, FileChanged
from generalist.gateway._showing import as_markdown

_TOOL_KINDS = {
    "edit": WRITERS,
    "read": ("read_file", "list_directory", "view_image", "git_status", "git_diff", "git_log"),
    "search": ("grep", "glob", "web_search"),
    "execute": ("python", "bash", "process_start"),
    "fetch": ("http_fetch", "web_scrape", "web_extract", "web_crawl", "browser_navigate"),
}
_OUTPUT_CHARACTERS = 10_000
_PLAN_STATUS: dict[str, Any] = {"pending": "pending", "doing": "in_progress", "done": "completed"}


class CallView:
    """A tool call, as an editor shows it.

    Each update replaces the whole of a call's content, so its input and output are kept here.
    """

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
        self._output = (self._output + more)[-_OUTPUT_CHARACTERS:]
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
            "kind": next(
                (kind for kind, names in _TOOL_KINDS.items() if call.name in names), "other"
            ),
            "content": self._input,
            "locations": [schema.ToolCallLocation(path=str(self._path))] if self._path else [],
        }


def _diff(path: Path | None, before: str | None, after: str) -> schema.FileEditToolCallContent:
    return schema.FileEditToolCallContent(
        path=str(path), old_text=before and reveal(before), new_text=reveal(after)
    )


def _input(call: ToolCall, path: Path | None, before: str | None) -> list[Any]:
    """A call's input. It is never cut short, because the user may be asked to approve it."""
    content = call.arguments.get("content")
    old = call.arguments.get("old")
    new = call.arguments.get("new")
    if path and call.name == "write_file" and isinstance(content, str):
        return [_diff(path, before, content)]
    if path and call.name == "edit_file" and isinstance(old, str) and isinstance(new, str):
        everywhere = [_block("all=true", "")] if call.arguments.get("all") else []
        return [_diff(path, old, new), *everywhere]
    preview = Preview.of(call)
    details = [_block(preview.details, "")] if preview.details else []
    return [*details, _block(preview.body, preview.kind)]


def _block(text: str, language: str) -> schema.ContentToolCallContent:
    content = schema.TextContentBlock(text=in_fence(text, language))
    return schema.ContentToolCallContent(content=content)


class UpdateTranslator:
    """Turns one session's events into the updates that an editor draws. Give it them in order."""

    def __init__(self, session: Session, state: SessionState, editor: EditorExtension) -> None:
        self._session = session
        self._state = state
        self._editor = editor
        self._calls: dict[str, CallView] = {}
        self._policy = state.status.policy
        self._conversation = session.journal_id
        self._gap = ""
        """What must go before the next text. An editor joins the pieces that it is sent."""
        self._is_streaming = False

    def view_of(self, call: ToolCall) -> CallView:
        return self._calls.get(call.id) or CallView(call, self._editor.path_of(call))

    def history(self, messages: Iterable[Message]) -> Iterator[Any]:
        calls: dict[str, ToolCall] = {}
        for message in messages:
            if isinstance(message, core.AssistantMessage):
                yield from self._reply(message.text)
                self._gap = "\n\n"
                calls |= {call.id: call for call in message.calls}
            elif isinstance(message, core.ToolResult):
                yield from self.of(core.ToolFinished(calls[message.call_id], message))
            elif message.author == "user":
                self._gap = ""
                yield schema.UserMessageChunk(content=_text(message.text))
        self._gap = ""

    def of(self, event: Event) -> Iterator[Any]:
        yield from self._of_text(event)
        yield from self._of_call(event)
        yield from self._of_state(event)

    def _remark(self, markdown: str) -> Iterator[Any]:
        """Words of ours, in a paragraph of their own."""
        if self._is_streaming:
            self._gap = "\n\n"
        yield from self._reply(markdown)
        self._gap = "\n\n"
        self._is_streaming = False

    def _of_text(self, event: Event) -> Iterator[Any]:
        match event:
            case core.TextDelta(text):
                yield from self._reply(text)
                self._is_streaming = True
            case core.ReasoningDelta(text):
                yield schema.AgentThoughtChunk(content=_text(text))
            case core.ReplyCommitted() if self._is_streaming:
                self._gap = "\n\n"
                self._is_streaming = False
            case core.ReplyDiscarded() if self._is_streaming:
                yield from self._remark("*That reply was cut short, and is not kept.*")
            case core.BusyChanged(False):
                self._gap = ""
            case core.TurnEnded("denied" | "refused" | "out_of_budget", reason=why) if why:
                yield from self._remark(as_markdown(core.Notice(why)))
            case _ if markdown := as_markdown(event):
                yield from self._remark(markdown)

    def _of_call(self, event: Event) -> Iterator[Any]:
        mask = self._session.mask
        match event:
            case CallProposed(call, before):
                path = self._editor.path_of(call)
                self._calls[call.id] = CallView(call, path, before and mask(before))
                yield self._calls[call.id].start()
            case core.ToolStarted(call) | core.ToolFinished(call) if call.id not in self._calls:
                self._calls[call.id] = self.view_of(call)
                yield self._calls[call.id].start()
                yield from self._of_call(event)
            case core.ToolStarted(call):
                yield self._calls[call.id].running()
            case core.ToolOutput(id, text) if id in self._calls:
                yield self._calls[id].running(text)
            case core.ToolFinished(call, result):
                yield self._calls.pop(call.id).finished(result.text, is_ok=result.outcome == "ok")
            case FileChanged(call, before, after):
                whole = _diff(self._editor.path_of(call), before and mask(before), mask(after))
                yield schema.ToolCallProgress(tool_call_id=call.id, content=[whole])

    def _of_state(self, event: Event) -> Iterator[Any]:
        match event:
            case core.TodoChanged(items):
                yield schema.AgentPlanUpdate(entries=[_plan_entry(item) for item in items])
            case core.StatusReported(status) if self._policy != status.policy:
                self._policy = status.policy
                yield schema.CurrentModeUpdate(current_mode_id=self._policy)
            case core.TurnEnded():
                status = self._state.status
                yield schema.UsageUpdate(used=status.context_tokens, size=status.context_window)
            case core.ConversationOpened() if self._conversation != self._session.journal_id:
                self._conversation = self._session.journal_id
                yield from self._remark(
                    f"*This thread has moved to conversation {self._conversation}. "
                    "Once the editor reopens the thread, /resume leads back to it.*"
                )

    def _reply(self, text: str) -> Iterator[Any]:
        if text:
            yield schema.AgentMessageChunk(content=_text(self._gap + text))
            self._gap = ""


def _plan_entry(item: core.TodoItem) -> schema.PlanEntry:
    status = _PLAN_STATUS[item.status]
    return schema.PlanEntry(content=sanitise(item.text), priority="medium", status=status)


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=sanitise(text))
