"""The real runtime's values in the model's terms: numbers and kinds, and no text."""

from collections.abc import Iterable, Sequence

from generalist.conformance._checking.subject import Value
from generalist.core import AssistantMessage, Decision, Message, QueueItem, ToolResult, UserMessage
from generalist.core._internal import Entry

_HOST_KINDS = {"Summary": "summary", "Continuing the goal": "continue"}
_TOOLS = {"act": "plain", "script": "script", "update_goal": "goal"}
_YESES = {
    Decision.ALLOW_ONCE: "once",
    Decision.ALLOW_SCRIPT: "script",
    Decision.ALLOW_ALWAYS: "always",
}


def kind_of_line(line: str) -> str:
    return line.split()[0].removeprefix("/") if line.startswith("/") else "prompt"


def kind_of_tool(name: str) -> str:
    return _TOOLS[name]


def kind_of_answer(decision: Decision | None) -> str:
    return _YESES.get(decision, "no") if decision else "no"


def kind_of_message(message: Message) -> str:
    if isinstance(message, AssistantMessage):
        return "reply"
    if isinstance(message, ToolResult):
        return "denial" if message.outcome == "denied" else "result"
    return "prompt" if message.author == "user" else _HOST_KINDS.get(message.label, "note")


class Terms:
    """Lines are numbered as they were typed, and calls by their place in the conversation.

    What it was never told of is number 0, which the model has for nothing.
    """

    def __init__(self) -> None:
        self.heard: tuple[int, ...] = ()
        self._lines = 0
        self._prompts: dict[str, int] = {}
        self._items: dict[int, int] = {}
        self._calls: dict[str, int] = {}

    def typed(self, line: str, item: QueueItem | None) -> None:
        self._lines += 1
        self._prompts[line] = self._lines
        if item:
            self._items[item.id] = self._lines

    def opened(self, entries: Iterable[Entry]) -> None:
        self.heard = ()
        self._calls = {}
        for entry in entries:
            self.appended(entry)

    def appended(self, entry: Entry) -> None:
        if isinstance(entry, AssistantMessage):
            for call in entry.calls:
                self._calls[call.id] = len(self._calls) + 1
        elif isinstance(entry, UserMessage) and entry.author == "user":
            self.heard += (self.prompt(entry.text),)

    def line(self, item: QueueItem) -> int:
        """Commands can be alike, so they are known by their place in the queue."""
        if kind_of_line(item.text) == "prompt":
            return self.prompt(item.text)
        return self._items.get(item.id, 0)

    def prompt(self, text: str) -> int:
        return self._prompts.get(text, 0)

    def is_inner(self, call_id: str) -> bool:
        return call_id not in self._calls

    def call(self, outer_id: str, inner: bool, tool: str) -> Value:
        return {"id": self._calls.get(outer_id, 0), "inner": inner, "tool": kind_of_tool(tool)}

    def queue(self, items: Sequence[QueueItem]) -> Value:
        return tuple(
            {"id": self.line(item), "kind": kind_of_line(item.text), "steer": item.mode == "steer"}
            for item in items
        )

    def history(self, messages: Sequence[Message]) -> Value:
        return tuple({"kind": kind_of_message(m), "ids": self._ids(m)} for m in messages)

    def _ids(self, message: Message) -> Value:
        if isinstance(message, AssistantMessage):
            return tuple(self._calls.get(call.id, 0) for call in message.calls)
        if isinstance(message, ToolResult):
            return (self._calls.get(message.call_id, 0),)
        return (self.prompt(message.text),) if message.author == "user" else ()
