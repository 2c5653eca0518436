"""`generalist replay`: a trajectory, shown as its conversation was."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from generalist import core
from generalist.cli._commands.declaring import command, word
from generalist.cli._config.options import Options, UsageError
from generalist.cli._frontends.trajectory import read_trajectory
from generalist.render import (
    ANSI,
    Block,
    CallBlock,
    MarkdownBlock,
    event_block,
    to_ansi,
    transcript,
)


@command("replay", most_words=1)
@word("file", "FILE", "what --record-trajectory wrote")
def cli(options: Options, file: str | None) -> None:
    """Show a recorded trajectory, calling no model and no tool."""
    if file is None:
        raise UsageError("Name a file that `generalist run --record-trajectory FILE` wrote.")
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    width = shutil.get_terminal_size((100, 24)).columns
    for block in _Playback().blocks(read_trajectory(Path(file))):
        if lines := block.lines(width, ANSI):
            print(to_ansi(lines, "standard" if coloured else None))


class _Playback:
    """Turns recorded events into the blocks that a front end would have left on the screen."""

    def __init__(self) -> None:
        self._now = 0.0
        self._call: CallBlock | None = None
        self._uncommitted: list[str] = []

    def blocks(self, events: Iterable[tuple[float, core.Event]]) -> Iterator[Block]:
        for seconds, event in events:
            self._now = seconds
            yield from self._take(event)
        # A run that was killed leaves these unfinished.
        yield MarkdownBlock("".join(self._uncommitted))
        if self._call:
            yield self._call

    def _take(self, event: core.Event) -> Iterator[Block]:
        match event:
            case core.TextDelta(text):
                self._uncommitted.append(text)
            case core.ReplyCommitted(message):
                self._uncommitted.clear()
                blocks = transcript([message], reasoning=True)
                yield from (block for block in blocks if not isinstance(block, CallBlock))
            case core.ReplyDiscarded():
                yield MarkdownBlock("".join(self._uncommitted))
                self._uncommitted.clear()
            case core.ToolStarted(call, None) | core.ToolFinished(call, _, None) if not self._call:
                self._call = CallBlock(call, clock=lambda: self._now)
                self._call.unfolded = True
        if self._call and self._call.feed(event) and self._call.result:
            yield self._call
            self._call = None
        if block := event_block(event):
            yield block
