"""The `z3` and `speak` tools, and the extension that offers them with Git's."""

import asyncio
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated

from generalist.core import Extension, Tool, ToolError, tool
from generalist.core._internal import Limits, clip
from generalist.host.installation import add_extra_command
from generalist.host.processes.group import describe_exit
from generalist.host.sandbox.optional import confinement, shared_folder
from generalist.tools._builtin.files.text import without_mark
from generalist.tools._builtin.programs.git import GitTools
from generalist.tools._builtin.programs.runner import ProgramRunner
from generalist.tools._surroundings import Surroundings

_OUT_OF_MEMORY = 101
_COMMENT = r";[^\n]*"
# Z3 has a command that reads files, and options that write them or lift the memory limit.
_BEYOND_SOLVING = (
    rf"\((?:\s|{_COMMENT})*+\|?include(?![\w.-])"
    r"|:[\w.-]*?(?:channel|file|[._-]log\b|memory[_-]|trace|dump|drat|lemmas2)[\w.-]*"
)
_PROGRAMS = ("say", "espeak-ng", "espeak", "spd-say")
_SLOWEST_CHARACTERS_A_SECOND = 4


class _Solver:
    """The `z3` tool, which runs the solver in a process of its own, with no access to files."""

    NAMES = ("z3",)

    def __init__(self, runner: ProgramRunner) -> None:
        # The z3-solver package puts the program beside our interpreter.
        self.program = runner.find(str(Path(sys.executable).with_name("z3")), "z3")
        self._runner = runner

    @property
    def remedy(self) -> str:
        command = add_extra_command("z3", "generalist-tools")
        return f"It needs z3 on the PATH, or the z3 extra. Run `{command}`."

    def tools(self) -> list[Tool]:
        return [tool(self.z3, family="solver", confined=confinement(self._runner.sandbox))]

    async def z3(
        self,
        smtlib: Annotated[str, Limits(max_length=10_000_000)],
        timeout: Annotated[float, Limits(gt=0, le=3_600)] = 30,
        memory_mb: Annotated[int, Limits(ge=32, le=16_384)] = 1_024,
    ) -> str:
        """Solve constraints (SAT, SMT, optimisation) written in SMT-LIB 2, with Z3.

        Returns what Z3 prints, so end with (check-sat), and (get-model) for the values:
        (declare-const x Int) (assert (= (* x x) 49)) (check-sat) (get-model)
        """
        if found := re.search(_BEYOND_SOLVING, smtlib, re.IGNORECASE):
            raise ToolError(
                f"The solver uses no files and keeps its limits. Take out {found[0][-60:]!r}."
            )
        folder = shared_folder(self._runner.sandbox)
        with tempfile.NamedTemporaryFile(prefix="generalist-z3-", dir=folder) as file:
            # The text may have come from read_file, which keeps a byte-order mark.
            file.write(without_mark(smtlib).encode(errors="replace"))
            file.flush()
            command = [self.program, "-smt2", f"-memory:{memory_mb}", file.name]
            try:
                finished = await self._runner.run(command, timeout)
            except TimeoutError:
                raise ToolError(
                    f"Z3 had no answer after {timeout:g} s. "
                    "Bound the variables, simplify the problem or give a larger timeout."
                ) from None
        text = finished.text.strip()
        if finished.status == _OUT_OF_MEMORY:
            raise ToolError(f"Z3 needed over {memory_mb} MB. Simplify it, or raise memory_mb.")
        if finished.failed and not _only_lacks_a_model(text):
            raise ToolError(f"Z3 {describe_exit(finished.status)}:\n{clip(text, 4_000)}")
        return text or "Z3 printed nothing. End the problem with (check-sat)."


def _only_lacks_a_model(output: str) -> bool:
    """(get-model) after `unsat` is an error to Z3, but the question has been answered."""
    errors = [line for line in output.splitlines() if line.startswith("(error")]
    return bool(errors) and all("model is not available" in line for line in errors)


class _Speech:
    """The `speak` tool, which runs the system's speech program, one text at a time."""

    NAMES = ("speak",)
    remedy = "It needs say, espeak-ng, espeak or spd-say on the PATH: `apt install espeak-ng`."

    def __init__(self, runner: ProgramRunner) -> None:
        self.program = runner.find(*_PROGRAMS)
        self._runner = runner
        self._speaking = asyncio.Lock()

    def tools(self) -> list[Tool]:
        return [tool(self.speak, family="speech")]

    async def speak(self, text: Annotated[str, Limits(max_length=4_000)]) -> str:
        """Say a text aloud on the user's machine, and wait until it has been said."""
        if not text.strip():
            raise ToolError("There is nothing to say. Give some text.")
        name = Path(self.program).name
        options = ["--wait"] if name == "spd-say" else []
        command = [self.program, *options, "--", text]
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


class Programs(Extension):
    """`git_status`, `git_diff`, `git_log`, `z3` and `speak`, each if its program is installed."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._runner = ProgramRunner(surroundings)

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def unavailable(self) -> Mapping[str, str]:
        missing = (each for each in self._programs if not each.program)
        return {name: each.remedy for each in missing for name in each.NAMES}

    async def aclose(self) -> None:
        await self._runner.aclose()

    @cached_property
    def _programs(self) -> tuple[GitTools, _Solver, _Speech]:
        return GitTools(self._runner), _Solver(self._runner), _Speech(self._runner)

    @cached_property
    def _tools(self) -> list[Tool]:
        return [tool for each in self._programs if each.program for tool in each.tools()]
