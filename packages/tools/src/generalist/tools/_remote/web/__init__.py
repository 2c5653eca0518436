"""The web tools."""

from generalist.tools._remote.web.extension import Web
from generalist.tools._remote.web.settings import FetchSettings, SearchSettings

__all__ = ["FetchSettings", "SearchSettings", "Web"]
