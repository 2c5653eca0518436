"""One call's output, from the pipe to the result."""

import asyncio
import codecs
from pathlib import Path
from typing import Self

from generalist.core import ToolContext
from generalist.core._internal import TerminalText, conversation_of
from generalist.host.output.live import LiveView
from generalist.host.output.pipe import Pipe
from generalist.host.output.saved import SavedOutput
from generalist.host.output.spill import Spill

_SCRIPT_LIMIT = 16_000_000


class Capture:
    """Collects what is written to `inlet` inside an `async with`. Ask for the `result` after it.

    A calling script gets the output as it is. The model gets plain text, in which secrets are
    masked before anything is cut. What is too long to return is saved in `folder`, by default the
    system's temporary one.
    """

    def __init__(
        self, context: ToolContext, *, live: bool = True, folder: Path | None = None
    ) -> None:
        self._for_script = context.result_limit is None
        self._limit = context.result_limit or _SCRIPT_LIMIT
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._redactor = context.redactor()
        self._terminal = TerminalText()
        # Colour codes can split a secret, which is whole again once they are gone.
        self._plain_redactor = context.redactor()
        self._live = LiveView(context.output if live else lambda text: None)
        self._output = SavedOutput(self._limit, Spill(folder, conversation_of(context)))

    async def __aenter__(self) -> Self:
        self._pipe = Pipe()
        self.inlet = self._pipe.inlet
        self._reading = asyncio.create_task(self._read())
        self._reading.add_done_callback(lambda _: self._pipe.close())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._pipe.finish()
        try:
            await self._reading
        finally:
            self._live.close()

    def ending(self, length: int) -> str:
        """The last `length` characters."""
        return self._output.excerpt.ending(length)

    async def result(self, reserve: int = 0) -> str:
        """All the output, or its ends and where to find the rest, leaving `reserve` for notes."""
        return await self._output.text(self._limit - reserve)

    async def _read(self) -> None:
        async for chunk in self._pipe.chunks():
            text = self._decoder.decode(chunk)
            self._add(text, self._redactor.feed(text))
            await self._output.make_room()
        text = self._decoder.decode(b"", final=True)
        self._add(text, self._redactor.feed(text) + self._redactor.flush())
        if not self._for_script:
            rest = self._plain_redactor.feed(self._terminal.finish()) + self._plain_redactor.flush()
            self._output.add(rest, rest)

    def _add(self, text: str, masked: str) -> None:
        self._live.add(masked)
        if self._for_script:
            self._output.add(text, masked)
        else:
            plain = self._plain_redactor.feed(self._terminal.feed(masked))
            self._output.add(plain, plain)
