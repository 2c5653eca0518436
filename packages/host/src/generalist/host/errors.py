"""The error that the modules for proxies and certificates share."""

from generalist.core import ToolError


class NetworkError(ToolError):
    """A proxy or a certificate kept a request from its server, so nothing was sent.

    The text has the cause and the remedy, and never a proxy's password.
    """
