"""`generalist replay`: a trajectory, shown as its conversation was."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from generalist import core
from generalist.cli._arguments import Options, UsageError
from generalist.cli._console import exit_status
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


def replay(options: Options) -> int:
    if not options.prompt:
        raise UsageError("Name a file that `generalist run --record-trajectory FILE` wrote.")
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    width = shutil.get_terminal_size((100, 24)).columns
    for block in _Playback().blocks(read_trajectory(Path(options.prompt[0]))):
        if lines := block.lines(width, ANSI):
            print(to_ansi(lines, "standard" if coloured else None))
    return exit_status.DONE


class _Playback:
    def __init__(self) -> None:
        self._now = 0.0
        self._call: CallBlock | None = None
        self._uncommitted: list[str] = []

    def blocks(self, events: Iterable[tuple[float, core.Event]]) -> Iterator[Block]:
        for self._now, event in events:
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
