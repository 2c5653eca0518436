"""Whether any code has run since code was last edited."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from generalist.core import ToolCall
from generalist.tools._builtin.workspace.index import Change

_CODE_SUFFIXES = re.compile(
    r"\.(py|pyx|[cm]?[jt]sx?|vue|svelte|rs|go|java|kts?|scala|swift|c|cc|cpp|cxx|h|hpp|cs|fs|m|rb"
    r"|php|pl|lua|sh|bash|zsh|ex|exs|erl|hs|ml|clj|dart|zig|jl|R)$"
)
_LOOKS_OR_EDITS = re.compile(
    r"cat|cd|chmod|cp|diff|echo|find|git|grep|head|ls|mkdir|mv|nl|patch|printf|pwd|rg|rm|sed|sort"
    r"|tail|tee|touch|wc|xargs"
)
_HERE_DOCUMENT = re.compile(r"<<-?\s*(['\"]?)(\w+)\1.*?^\s*\2$", re.DOTALL | re.MULTILINE)
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_RUNS_CODE = re.compile(r"\b(subprocess\.\w+|os\.system|runpy\.\w+|exec|reload|\w+test\.main)\(")


class UntriedEdits:
    """Follows one turn. Where it is unclear whether something ran, it takes it that it did."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        """The code that has been edited since anything ran."""
        self._is_run_latest = False

    def begin_call(self) -> None:
        self._is_run_latest = False

    def note_tool(self, call: ToolCall) -> None:
        """A tool has run, for the model or for its script."""
        if call.name in ("bash", "process_start"):
            self._is_run_latest |= _runs_code(str(call.arguments.get("command", "")))
        elif call.name in ("write_file", "edit_file", "patch_file"):
            self._is_run_latest &= not _CODE_SUFFIXES.search(str(call.arguments.get("path", "")))

    def note_call(self, call: ToolCall, changes: Sequence[Change]) -> None:
        """A call by the model has ended, with these changes."""
        for change in changes:
            if change.after is None:
                self.paths.discard(change.path)
            elif _CODE_SUFFIXES.search(change.path):
                self.paths.add(change.path)
        self.note_tool(call)
        script = str(call.arguments.get("code", "")) if call.name == "python" else ""
        if self._is_run_latest or _RUNS_CODE.search(script) or self._imports_edit(script):
            self.paths.clear()

    def _imports_edit(self, script: str) -> bool:
        imported = re.findall(r"^\s*(?:from|import) (.*)", script, re.MULTILINE)
        modules = set(re.findall(r"\w+", " ".join(imported)))
        edited = (PurePath(path) for path in self.paths if path.endswith(".py"))
        return any(modules & {path.stem, path.parent.name} for path in edited)


def _runs_code(command: str) -> bool:
    bare = _QUOTED.sub("", _HERE_DOCUMENT.sub("", command))
    programs = re.findall(r"(?:^|[;|\n]|&&)\s*([^\s;|&]+)", bare)
    return not all(map(_LOOKS_OR_EDITS.fullmatch, programs))
