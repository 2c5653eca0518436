"""How much a Claude model is asked to think, in the way that its capabilities allow."""

from dataclasses import dataclass
from typing import Self

from generalist.core._internal import Effort, JsonObject
from generalist.providers._wire.fields import find

_LEVELS = ("low", "medium", "high", "xhigh", "max")
_BUDGETS = {
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16_384,
    "xhigh": 24_576,
    "max": 49_152,
}
# Newer models otherwise hide their thinking, and their remarks between calls with it.
_ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@dataclass(frozen=True, slots=True)
class Thinking:
    """The kinds of thinking and the levels of effort that a model takes."""

    kinds: tuple[str, ...]
    levels: tuple[str, ...] = ()

    @classmethod
    def described_by(cls, model: object) -> Self | None:
        types = find(model, "capabilities", "thinking", "types")
        if not isinstance(types, dict):
            return None
        effort = find(model, "capabilities", "effort")
        return cls(
            tuple(kind for kind in types if find(types, kind, "supported") is True),
            tuple(level for level in _LEVELS if find(effort, level, "supported") is True),
        )

    def fields(self, effort: Effort | None, max_tokens: int) -> JsonObject:
        fields: JsonObject = {}
        if effort == "none" and "disabled" in self.kinds:
            return {"thinking": {"type": "disabled"}}
        if "adaptive" in self.kinds:
            fields["thinking"] = _ADAPTIVE
        elif "enabled" in self.kinds and effort in _BUDGETS:
            # The budget is part of the cap, and must leave room for an answer.
            budget = min(_BUDGETS[effort], max_tokens * 3 // 4)
            if budget >= _BUDGETS["minimal"]:
                fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
        if effort and self.levels:
            fields["output_config"] = {"effort": self._nearest(effort)}
        return fields

    def _nearest(self, effort: Effort) -> str:
        """The highest level that is not above this one, or else the lowest."""
        allowed = _LEVELS[: _LEVELS.index(effort) + 1] if effort in _LEVELS else ()
        return next((level for level in reversed(allowed) if level in self.levels), self.levels[0])


CURRENT = Thinking(("adaptive", "disabled"), _LEVELS)
OLDER = Thinking(("enabled",))


def shortfall(effort: Effort | None, fields: JsonObject) -> str:
    """How these fields differ from the effort that was asked for, if they do."""
    level = find(fields, "output_config", "effort")
    kind = find(fields, "thinking", "type")
    if effort is None or level == effort or kind == "enabled":
        return ""
    if effort == "none" and kind != "adaptive":
        return ""
    return f"uses {level}" if level else "uses its default"
