"""The error that the modules for proxies and certificates share."""

from collections.abc import Iterator

from generalist.core import ToolError


class NetworkError(ToolError):
    """A proxy or a certificate kept a request from its server, so nothing was sent.

    The text has the cause and the remedy, and never a proxy's password.
    """


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that led to it."""
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        if isinstance(error, BaseExceptionGroup):
            for member in error.exceptions:
                yield from causes(member)
        error = error.__cause__ or error.__context__
