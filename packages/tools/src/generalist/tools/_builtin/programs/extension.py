"""Which of the programs are on this machine."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from generalist.core import Extension, Tool
from generalist.tools._builtin.programs.git import Git
from generalist.tools._builtin.programs.runner import Runner
from generalist.tools._builtin.programs.solver import Solver
from generalist.tools._builtin.programs.speech import Speech
from generalist.tools._surroundings import Surroundings


class Programs(Extension):
    """`git_status`, `git_diff`, `git_log`, `z3` and `speak`, each if its program is installed."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._runner = Runner(surroundings)

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def unavailable(self) -> Mapping[str, str]:
        missing = (each for each in self._programs if not each.program)
        return {name: each.REMEDY for each in missing for name in each.NAMES}

    async def aclose(self) -> None:
        await self._runner.aclose()

    @cached_property
    def _programs(self) -> tuple[Git, Solver, Speech]:
        return Git(self._runner), Solver(self._runner), Speech(self._runner)

    @cached_property
    def _tools(self) -> list[Tool]:
        return [tool for each in self._programs if each.program for tool in each.tools()]
