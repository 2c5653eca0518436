"""Names that the other packages of this workspace use. They are no promise to library users."""

from generalist.gateway._channels.kinds import ChannelSettings
from generalist.gateway._jobs.job import JobSettings
from generalist.gateway._sessions import AgentOverrides

__all__ = ["AgentOverrides", "ChannelSettings", "JobSettings"]
