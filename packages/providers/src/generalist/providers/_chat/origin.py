"""Who wrote an opaque field, so that it goes back there and nowhere else."""

from dataclasses import dataclass

from generalist.core import Reasoning, ToolCall
from generalist.core._internal import JsonObject


@dataclass(frozen=True, slots=True)
class Origin:
    server: str
    """Marks what a call carries, which outlives a switch of model."""
    model: str
    """Marks reasoning, which only the same model can read."""

    def extra_content(self, call: ToolCall) -> object:
        opaque = call.opaque or {}
        return opaque.get("extra_content") if opaque.get("origin") == self.server else None

    def opaque(self, block: Reasoning) -> JsonObject:
        # Older journals have no mark. Their reasoning is dropped at a switch, as all is.
        opaque = block.opaque or {}
        return opaque if opaque.get("origin", self.model) == self.model else {}
