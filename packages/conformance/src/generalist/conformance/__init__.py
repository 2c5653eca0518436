"""A scripted model server that is as strict as the real APIs."""

from ._script import Call, Failure, Raw, Reply, Request
from ._server import ScriptedServer

__all__ = ["Call", "Failure", "Raw", "Reply", "Request", "ScriptedServer"]
