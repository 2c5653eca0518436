"""Front ends with no terminal. Each imports its own dependencies only once it is used."""

from generalist.gateway._sessions import Opened, Seat, Sessions

__all__ = [
    "Opened",
    "Seat",
    "Sessions",
]
