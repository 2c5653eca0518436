"""A scripted model server that is as strict as the real APIs."""

from generalist.conformance._script import Call, Failure, Raw, Reply, Request
from generalist.conformance._server import ScriptedServer

__all__ = ["Call", "Failure", "Raw", "Reply", "Request", "ScriptedServer"]
