import asyncio
from contextlib import asynccontextmanager

import pytest
from textual.app import App

from generalist import core
from generalist.tui._transcript.view import TranscriptView


class Host(App):
    """An app that holds only a transcript, and reads the screen back."""

    def __init__(self):
        super().__init__()
        self.view, self.follow_changes = TranscriptView(), []

    def compose(self):
        yield self.view

    def on_transcript_view_follow_changed(self, message):
        self.follow_changes.append(message.following)

    async def feed(self, *events):
        for event in events:
            self.view.feed(event)
        while self.view._frame_due:
            await asyncio.sleep(0.005)
        await self.pilot.pause(0)

    async def say(self, text):
        await self.feed(core.TextDelta(text), core.ReplyCommitted(core.AssistantMessage(())))

    def strips(self):
        return self.view.render_lines(self.view.size.region)

    def rows(self):
        return [strip.text.removesuffix("▐").strip() for strip in self.strips()]

    def text(self):
        return "\n".join(self.rows())

    def marked(self):
        """The highlighted text of each row that has some, with the whole row."""
        marks = ("".join(s.text for s in strip if s.style.reverse) for strip in self.strips())
        return [(mark, row) for mark, row in zip(marks, self.rows(), strict=True) if mark]


@pytest.fixture
def transcript():
    @asynccontextmanager
    async def transcript(width=60, height=12):
        host = Host()
        async with host.run_test(size=(width, height)) as host.pilot:
            yield host

    return transcript


@pytest.fixture
def conversation():
    def conversation(turns):
        messages = []
        for n in range(turns):
            answer = core.AssistantMessage((core.Text(f"answer {n}."),))
            messages += [core.UserMessage(f"prompt {n}."), answer]
        return core.ConversationOpened("id", tuple(messages))

    return conversation


@pytest.fixture
def laid_out(monkeypatch):
    """The length of each stretch of Markdown that has been laid out."""
    from generalist.render import MarkdownPart

    lengths, lines = [], MarkdownPart.lines

    def counting(part, width, theme):
        lengths.append(len(part.text))
        return lines(part, width, theme)

    monkeypatch.setattr(MarkdownPart, "lines", counting)
    return lengths
