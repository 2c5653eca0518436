"""Proof that the gate allowed one very call, for storage that must not take a tool's word."""

from generalist.core._errors import PermissionDenied
from generalist.core._gate.gated_call import GatedCall
from generalist.core._messages import JsonObject
from generalist.core._tools.tool import ToolContext

_NO_GRANT = "The gate has not allowed this very call, so nothing is disclosed."


class Grant:
    """Made from the context of a `sensitive` tool's call. It is good once, until that call ends."""

    def __init__(self, context: ToolContext) -> None:
        self._context = context

    def redeem(self, tool: str, arguments: JsonObject) -> None:
        """Raise `PermissionDenied` unless the gate allowed this tool with exactly this input."""
        if not (isinstance(self._context, GatedCall) and self._context.redeem(tool, arguments)):
            raise PermissionDenied(_NO_GRANT)


def conversation_of(context: ToolContext) -> str:
    """The id of the stored conversation that a call is part of, or else an empty text."""
    return context.gate.hooks.conversation_id() if isinstance(context, GatedCall) else ""
