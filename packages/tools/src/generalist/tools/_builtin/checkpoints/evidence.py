"""What the arguments of some calls say about the files that changed while they ran."""

from collections.abc import Sequence
from pathlib import Path

from generalist.core import ToolCall
from generalist.tools._builtin.checkpoints.versions import Change, Evidence
from generalist.tools._builtin.files import intents
from generalist.tools._builtin.secrets.calls import possible_paths

_LONGEST_PROGRAM = 20_000


class Wording:
    def __init__(self, calls: Sequence[ToolCall], project: Path) -> None:
        self._intents = []
        self.paths: set[str] = set()
        """Every word that could be a path."""
        for call in calls:
            for name, read in (("command", intents.of_command), ("code", intents.of_script)):
                if isinstance(program := call.arguments.get(name), str):
                    self._intents.append(read(program[:_LONGEST_PROGRAM], project))
                    self.paths.update(possible_paths(program[:_LONGEST_PROGRAM]))
        self._names = {name for path in self.paths for name in path.split("/")}

    def evidence_for(self, change: Change) -> Evidence:
        is_mentioned = not self._names.isdisjoint(change.path.strip("/").split("/"))
        is_written = any(intent.changes(change.path) for intent in self._intents)
        if is_written or (is_mentioned and (change.after is None or change.is_folder)):
            return Evidence.MEANT
        return Evidence.MENTIONED if is_mentioned else Evidence.NONE
