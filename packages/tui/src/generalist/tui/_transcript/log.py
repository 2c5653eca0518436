"""A session's events, as a list of entries."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from generalist import core, render
from generalist.core import Event
from generalist.tui._transcript.entries import Entry, Prose, entry_for
from generalist.tui._transcript.welcome import Welcome

Thinking: TypeAlias = Literal["full", "current", "off"]

_COMPACTING = render.NoticeBlock(core.Notice("Summarising older messages…"))


class Log:
    """Entries are hidden and never removed, so an index names one until the log is reopened."""

    def __init__(self) -> None:
        self.thinking: Thinking = "current"
        self.reopen(())

    def reopen(self, messages: Sequence[core.Message]) -> None:
        self.entries = [Entry(Welcome())]
        self.running: dict[str, Entry] = {}
        self._answer: Prose | None = None
        self._reasoning: Prose | None = None
        self._compacting: Entry | None = None
        self._in_turn = False
        self._latest_prompt = 0
        for block in render.transcript(messages, reasoning=True):
            self._add(entry_for(block))

    def shows(self, index: int) -> bool:
        entry = self.entries[index]
        if entry.kind == "reasoning" and self.thinking != "full":
            return self.thinking == "current" and index > self._latest_prompt
        return not entry.hidden

    def feed(self, event: Event) -> bool:
        """Returns whether there is anything new to draw."""
        match event:
            case core.TextDelta(text):
                self._answer = self._answer or self._add_prose(render.MarkdownBlock(""))
                self._answer.feed(text)
            case core.ReasoningDelta(text):
                self._reasoning = self._reasoning or self._add_prose(render.ReasoningBlock(""))
                self._reasoning.feed(text)
            case core.ToolStarted() | core.ToolOutput() | core.ToolFinished():
                self._follow_call(event)
            case _:
                return self._follow_turn(event)
        return True

    def _follow_turn(self, event: Event) -> bool:
        block = render.event_block(event)
        match event:
            case core.TurnStarted():
                self._in_turn = True
            case core.ReplyCommitted():
                self._end_reply(committed=True)
            case core.ReplyDiscarded():
                if not (self._answer or (self._reasoning and self.thinking != "off")):
                    block = None
                self._end_reply(committed=False)
            case core.CompactionStarted():
                self._compacting = self._add(Entry(_COMPACTING))
            case core.CompactionEnded():
                self._end_compaction()
            case core.TurnEnded():
                self._in_turn = False
                self._end_reply(committed=False)
                self._end_compaction()
            case _ if block is None:
                return False
        if block:
            self._add(Entry(block), command=isinstance(event, core.CommandStarted))
        return True

    def _follow_call(self, event: core.ToolStarted | core.ToolOutput | core.ToolFinished) -> None:
        outermost = None if isinstance(event, core.ToolOutput) or event.parent_id else event.call
        if outermost and outermost.id not in self.running:
            self.running[outermost.id] = self._add(Entry(render.CallBlock(outermost)))
        for entry in self.running.values():
            if isinstance(entry.block, render.CallBlock) and entry.block.feed(event):
                entry.changed()
        if outermost and isinstance(event, core.ToolFinished):
            # The output of a `!command` comes again, as a prompt.
            self.running.pop(outermost.id).hidden = not self._in_turn

    def _end_reply(self, *, committed: bool) -> None:
        for prose in filter(None, (self._reasoning, self._answer)):
            prose.close(committed=committed)
        self._answer = None
        self._reasoning = None

    def _end_compaction(self) -> None:
        if self._compacting:
            self._compacting.hidden = True
            self._compacting = None

    def _add_prose(self, block: render.MarkdownBlock | render.ReasoningBlock) -> Prose:
        self._add(prose := Prose(block))
        return prose

    def _add(self, entry: Entry, *, command: bool = False) -> Entry:
        if entry.kind == "you" and not command:
            self._latest_prompt = len(self.entries)
        if entry.kind != "notice":
            self.entries[0].hidden = True
        self.entries.append(entry)
        return entry
