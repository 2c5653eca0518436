"""Names that the other packages of this workspace use. They are no promise to library users."""

from typing import TYPE_CHECKING

from generalist.core._internal import lazy_exports

if TYPE_CHECKING:
    from generalist.gateway._channels.kinds import ChannelSettings
    from generalist.gateway._jobs.client import WorkerLock
    from generalist.gateway._remote.client import (
        RemoteSession,
        SessionUnreachable,
        VersionMismatch,
    )
    from generalist.gateway._remote.protocol import SessionEnd
    from generalist.gateway._remote.server import SessionServer
    from generalist.gateway._settings import AgentOverrides, JobSettings
else:
    __getattr__, __dir__ = lazy_exports(__name__)

__all__ = [
    "AgentOverrides",
    "ChannelSettings",
    "JobSettings",
    "RemoteSession",
    "SessionEnd",
    "SessionServer",
    "SessionUnreachable",
    "VersionMismatch",
    "WorkerLock",
]
