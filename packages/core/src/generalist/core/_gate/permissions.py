"""Questions, answers, and the answers that are remembered."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Protocol, TypeAlias

from generalist.core._messages import JsonObject, ToolCall
from generalist.core._text.display import reveal

Policy: TypeAlias = Literal["standard", "scoped", "lockdown", "yolo"]

# These can do anything, so allowing one input says nothing about the next.
RUNS_CODE = frozenset({"bash", "python", "process_start", "process_write", "install"})


class Decision(StrEnum):
    """An answer to a `PermissionRequest`."""

    ALLOW_ONCE = "allow_once"
    ALLOW_SCRIPT = "allow_script"
    """Allow this script and the calls that it makes, once."""
    ALLOW_ALWAYS = "allow_always"
    DENY_ONCE = "deny_once"
    DENY_ALWAYS = "deny_always"

    @property
    def allows(self) -> bool:
        return self not in (Decision.DENY_ONCE, Decision.DENY_ALWAYS)

    @property
    def covers_more(self) -> bool:
        """Whether it also answers for other calls than the one that was shown."""
        return self not in (Decision.ALLOW_ONCE, Decision.DENY_ONCE)


@dataclass(frozen=True, slots=True)
class PermissionRequest:
    """May this call run? `parent_id` names the script that made it, if one did."""

    call: ToolCall
    choices: tuple[Decision, ...]
    parent_id: str | None = None
    leaves_sandbox: bool = False

    @property
    def title(self) -> str:
        """Who wants to run what, safe to print."""
        asker = "The script" if self.parent_id else "The model"
        where = " OUTSIDE THE SANDBOX, with all of your rights" * self.leaves_sandbox
        return f"{asker} wants to run {reveal(self.call.name)}{where}"

    def label(self, decision: Decision) -> str:
        """What choosing `decision` would mean, in the user's words."""
        name = self.call.name
        always = "this exact input, until exit" if name in RUNS_CODE else name
        return {
            Decision.ALLOW_ONCE: "allow once",
            Decision.ALLOW_SCRIPT: "allow this script and the calls it makes, once",
            Decision.ALLOW_ALWAYS: f"always allow {always}",
            Decision.DENY_ONCE: "deny once",
            Decision.DENY_ALWAYS: f"always deny {name}",
        }[decision]


class PermissionHandler(Protocol):
    """Answers the gate's questions, which come one at a time. An async function will do."""

    async def __call__(self, request: PermissionRequest, /) -> Decision: ...


class Permissions:
    """The "always" answers. Those by name can be saved; those by exact input never are."""

    def __init__(self) -> None:
        self._by_name: dict[str, bool] = {}
        self._by_input: dict[str, set[bytes]] = {}

    @property
    def by_name(self) -> dict[str, bool]:
        """Whether each remembered tool is allowed, in name order."""
        return dict(sorted(self._by_name.items()))

    @property
    def exact_input_counts(self) -> dict[str, int]:
        return {name: len(inputs) for name, inputs in sorted(self._by_input.items())}

    def recall(self, call: ToolCall) -> bool | None:
        """Whether the call is allowed, or `None` if no answer covers it."""
        if call.name in self._by_name:
            return self._by_name[call.name]
        if call.name in self._by_input and digest(call.arguments) in self._by_input[call.name]:
            return True
        return None

    def remember(self, call: ToolCall, decision: Decision) -> None:
        if decision is Decision.ALLOW_ALWAYS and call.name in RUNS_CODE:
            self._by_input.setdefault(call.name, set()).add(digest(call.arguments))
        elif decision in (Decision.ALLOW_ALWAYS, Decision.DENY_ALWAYS):
            self._by_input.pop(call.name, None)
            self._by_name[call.name] = decision.allows

    def forget(self, name: str) -> bool:
        """Ask about this tool again. Returns whether anything was remembered."""
        known = name in self._by_name or name in self._by_input
        self._by_name.pop(name, None)
        self._by_input.pop(name, None)
        return known

    def replace(self, by_name: Mapping[str, bool]) -> None:
        """Take on saved answers, and drop every exact-input grant."""
        self._by_input.clear()
        self._by_name = {
            name: allowed
            for name, allowed in by_name.items()
            if not allowed or name not in RUNS_CODE
        }


def digest(arguments: JsonObject) -> bytes:
    return hashlib.sha256(json.dumps(arguments, sort_keys=True).encode()).digest()
