"""The tools that scripts can call."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from generalist.core import Tool, ToolSpec
from generalist.tools._code.functions import entry, identifiers
from generalist.tools._code.guest.module import ERRORS


class Catalogue:
    """It never changes, and works nothing out until that is needed. Of two namesakes, the first."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools: dict[str, Tool] = {}
        for tool in tools:
            self.tools.setdefault(tool.spec.name, tool)
        self.specs = tuple(tool.spec for tool in self.tools.values())

    @cached_property
    def finder(self) -> str:
        """The name of the function that finds tools. A program's own `search` keeps its name."""
        own = {spec.name for spec in self.specs if not spec.family}
        name = "search"
        while name in own:
            name += "_tools"
        return name

    @cached_property
    def functions(self) -> dict[str, ToolSpec]:
        """Each tool by the name that scripts use."""
        names = identifiers(self.tools, reserved=[self.finder, *ERRORS])
        return {names[spec.name]: spec for spec in self.specs}

    def is_same_as(self, other: "Catalogue") -> bool:
        return self.specs == other.specs and self.tools == other.tools

    def for_scripts(self) -> dict[str, Any]:
        entries = [entry(name, spec) for name, spec in self.functions.items()]
        return {"entries": entries, "finder": self.finder}
