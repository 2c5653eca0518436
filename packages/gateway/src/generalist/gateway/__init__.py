"""Front ends with no terminal. Each imports its own dependencies only once it is used."""

from importlib import import_module
from typing import TYPE_CHECKING

from generalist.gateway._acp import serve_acp
from generalist.gateway._channels.kinds import CHANNELS, GatewaySettings
from generalist.gateway._jobs.board import Board
from generalist.gateway._jobs.client import Jobs
from generalist.gateway._jobs.job import Job, JobRequest
from generalist.gateway._jobs.schedules import Schedules
from generalist.gateway._jobs.tools import Planning
from generalist.gateway._mcp import serve_mcp
from generalist.gateway._sessions import Opened, Sessions, SessionSettings

# Every start imports this package, for its settings and the planning tools. A terminal needs
# neither chats, a worker nor the autonomous mode, and they would double the time that it takes.
if TYPE_CHECKING:
    from generalist.gateway._autonomous.loop import Autonomous
    from generalist.gateway._chats.gateway import Gateway
    from generalist.gateway._jobs.worker import work
else:
    _LAZY = {
        "Autonomous": "_autonomous.loop",
        "Gateway": "_chats.gateway",
        "work": "_jobs.worker",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)


__all__ = [
    "CHANNELS",
    "Autonomous",
    "Board",
    "Gateway",
    "GatewaySettings",
    "Job",
    "JobRequest",
    "Jobs",
    "Opened",
    "Planning",
    "Schedules",
    "SessionSettings",
    "Sessions",
    "serve_acp",
    "serve_mcp",
    "work",
]
