"""A session's events, as the updates that an editor draws."""

from collections.abc import Iterable, Iterator
from typing import Any

from acp import schema

from generalist import core
from generalist.core import Event, Message, ToolCall, sanitise
from generalist.gateway._acp.calls import CallView, diff
from generalist.gateway._acp.editor import CallProposed, Editor, FileChanged
from generalist.gateway._sessions import Opened
from generalist.gateway._showing import as_markdown

_PLAN_STATUS: dict[str, Any] = {"pending": "pending", "doing": "in_progress", "done": "completed"}


class Updates:
    def __init__(self, opened: Opened, editor: Editor) -> None:
        self._opened = opened
        self._editor = editor
        self._calls: dict[str, CallView] = {}
        self._policy = opened.agent.gate.policy
        self._conversation = opened.conversation_id
        self._gap = ""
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
        yield from self._of_talk(event)
        yield from self._of_call(event)
        yield from self._of_state(event)

    def aside(self, markdown: str) -> Iterator[Any]:
        """Words of ours, in a paragraph of their own."""
        self._gap = "\n\n" if self._is_streaming else self._gap
        yield from self._reply(markdown)
        self._gap = "\n\n"
        self._is_streaming = False

    def _of_talk(self, event: Event) -> Iterator[Any]:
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
                yield from self.aside("*That reply was cut short, and is not kept.*")
            case core.BusyChanged(False):
                self._gap = ""
            case core.TurnEnded("denied" | "refused" | "out_of_budget", reason=why) if why:
                yield from self.aside(as_markdown(core.Notice(why)))
            case _ if markdown := as_markdown(event):
                yield from self.aside(markdown)

    def _of_call(self, event: Event) -> Iterator[Any]:
        mask = self._opened.agent.gate.redactor().mask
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
                whole = diff(self._editor.path_of(call), before and mask(before), mask(after))
                yield schema.ToolCallProgress(tool_call_id=call.id, content=[whole])

    def _of_state(self, event: Event) -> Iterator[Any]:
        match event:
            case core.TodoChanged(items):
                yield schema.AgentPlanUpdate(entries=[_plan_entry(item) for item in items])
            case core.StatusChanged() if self._policy != self._opened.agent.gate.policy:
                self._policy = self._opened.agent.gate.policy
                yield schema.CurrentModeUpdate(current_mode_id=self._policy)
            case core.TurnEnded():
                status = self._opened.session.status
                yield schema.UsageUpdate(used=status.context_tokens, size=status.context_window)
            case core.ConversationOpened() if self._conversation != self._opened.conversation_id:
                self._conversation = self._opened.conversation_id
                yield from self.aside(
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
