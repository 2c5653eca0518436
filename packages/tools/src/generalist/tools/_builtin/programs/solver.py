"""The Z3 constraint solver, in a process of its own."""

import re
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from pydantic import Field

from generalist.core import Tool, ToolError, tool
from generalist.core._internal import clip
from generalist.host.processes.family import describe_exit
from generalist.host.sandbox.sandbox import confinement, shared_folder
from generalist.tools._builtin.programs.runner import Runner

_OUT_OF_MEMORY = 101
_COMMENT = r";[^\n]*"
# Z3 has a command that reads files, and options that write them or lift the memory limit.
_BEYOND_SOLVING = (
    rf"\((?:\s|{_COMMENT})*+\|?include(?![\w.-])"
    r"|:[\w.-]*?(?:channel|file|[._-]log\b|memory[_-]|trace|dump|drat|lemmas2)[\w.-]*"
)


class Solver:
    NAMES = ("z3",)
    REMEDY = (
        "It needs z3 on the PATH, or the z3 extra. In a clone of generalist, run "
        '`uv sync --extra z3`, or `uv tool install ".[z3]"`.'
    )

    def __init__(self, runner: Runner) -> None:
        # The z3-solver package puts the program beside our interpreter.
        self.program = runner.find(str(Path(sys.executable).with_name("z3")), "z3")
        self._runner = runner

    def tools(self) -> list[Tool]:
        return [tool(self.z3, family="solver", confined=confinement(self._runner.sandbox))]

    async def z3(
        self,
        smtlib: Annotated[str, Field(max_length=10_000_000)],
        timeout: Annotated[float, Field(gt=0, le=3_600)] = 30,
        memory_mb: Annotated[int, Field(ge=32, le=16_384)] = 1_024,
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
            file.write(smtlib.removeprefix("\ufeff").encode(errors="replace"))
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
