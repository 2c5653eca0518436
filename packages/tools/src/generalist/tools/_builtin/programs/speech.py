"""Speaking through the system's speech program."""

import asyncio
from pathlib import Path
from typing import Annotated

from pydantic import Field

from generalist.core import Tool, ToolError, tool
from generalist.core._internal import clip
from generalist.tools._builtin.programs.runner import Runner

_PROGRAMS = ("say", "espeak-ng", "espeak", "spd-say")
_SLOWEST_CHARACTERS_A_SECOND = 4


class Speech:
    NAMES = ("speak",)
    REMEDY = "It needs say, espeak-ng, espeak or spd-say on the PATH: `apt install espeak-ng`."

    def __init__(self, runner: Runner) -> None:
        self.program = runner.find(*_PROGRAMS)
        self._runner = runner
        self._speaking = asyncio.Lock()

    def tools(self) -> list[Tool]:
        return [tool(self.speak, family="speech")]

    async def speak(self, text: Annotated[str, Field(max_length=4_000)]) -> str:
        """Say a text aloud on the user's machine, and wait until it has been said."""
        if not text.strip():
            raise ToolError("There is nothing to say. Give some text.")
        name = Path(self.program).name
        command = [self.program, *(["--wait"] if name == "spd-say" else []), "--", text]
        timeout = 15 + len(text) // _SLOWEST_CHARACTERS_A_SECOND
        try:
            async with self._speaking:
                finished = await self._runner.run(command, timeout, outside=True)
        except TimeoutError:
            raise ToolError(f"{name} had not finished after {timeout} s, and was ended.") from None
        # With no sound device, espeak says so and still exits with 0.
        if finished.failed or b"\nerror:" in b"\n" + finished.output:
            raise ToolError(
                f"{name} could not speak, so write to the user instead: "
                f"{clip(finished.text.strip(), 500)}"
            )
        return "Spoken."
