"""What a chat platform must do, and what it is given to do it with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Literal, Protocol

from generalist.core import GeneralistError
from generalist.core._internal import record

MOST_CHARACTERS = 100_000

Receipt = Literal[
    "accepted",
    "repeated",
    "paired",
    "stranger",
    "forged",
    "unproven",
    "empty",
    "too_large",
    "too_fast",
]
"""What became of a message that a channel received."""


@record
class Incoming:
    """A message from a platform, before anything is known of its sender's rights."""

    id: str
    """It is unique, and stays the same if the platform delivers the message again."""
    chat: str
    sender: str
    text: str
    is_proven: bool = True
    """False if anybody could have put that sender's name on it."""
    is_forged: bool = False
    """The platform checked who sent it, and the check failed."""
    is_group: bool = False
    """Other senders can write in this chat."""
    thread: str = ""
    """What the channel needs to put a reply beside this message. Only the channel reads it."""


@record
class Outgoing:
    """A message to send, which fits the channel's limit."""

    id: str
    """It is the same on every attempt."""
    chat: str
    text: str
    thread: str = ""
    """That of the message which it follows."""


@record
class LateFailure:
    """A platform's report that a message which it had taken did not arrive."""

    reference: str
    """What `send` returned for that message."""
    chat: str
    reason: str
    may_resend: bool
    """The person could not be reached, and nothing is wrong with the message itself."""


class Inbox(Protocol):
    """Each method returns once its news is on disk. Only then may the platform be answered."""

    async def receive(self, message: Incoming) -> Receipt: ...

    async def report_failure(self, failure: LateFailure) -> None: ...


@record
class Credentials:
    """The secrets that a channel is given."""

    keys: Mapping[str, str]
    signing_key: bytes
    """A random secret that this profile keeps, with which email signs its Message-IDs."""


class ChannelError(GeneralistError):
    """The platform failed, and may do better later."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Undeliverable(ChannelError):
    """It would be no use to send this message again."""


class Channel(ABC):
    """One chat platform: how to receive its messages, and how to send to it.

    A channel knows nothing of sessions or of who is let in, and it need not retry. Any error that
    a method raises is logged, and the call is made again after a pause.
    """

    limit: int
    """The most that `size` may be, for one message."""
    rate = (60, 60)
    """How many messages one chat may send, in how many seconds."""
    code_digits: Literal[4, 8] = 4
    """The length of the code that a yes must quote. It is longer where a sender can be forged."""

    @abstractmethod
    async def listen(self, inbox: Inbox, ready: Callable[[str], None]) -> None:
        """Pass messages on until cancelled. `ready` is told, once connected, as whom or where."""

    @abstractmethod
    async def send(self, message: Outgoing) -> str:
        """Send plain text that notifies nobody else.

        Returns the reference that a `LateFailure` would have, or "" if the platform reports none.
        """

    async def show_typing(self, chat: str) -> None:  # noqa: B027  (most platforms cannot)
        """Show for five seconds or more that the agent is at work. An error is ignored."""

    @abstractmethod
    async def check(self) -> str:
        """Try the credentials, and say whose they are."""

    @abstractmethod
    async def aclose(self) -> None: ...

    def size(self, text: str) -> int:
        """What the platform would count, once `send` has escaped it."""
        return len(text.encode("utf-16-le", "replace")) // 2


def failure(status: int, detail: str, retry_after: object = None) -> ChannelError:
    """The error for an HTTP status. A 401 is retried, since the owner can replace the key."""
    if 300 <= status < 500 and status not in (401, 408, 425, 429):
        return Undeliverable(f"HTTP {status}: {detail}")
    seconds = str(retry_after)
    return ChannelError(f"HTTP {status}: {detail}", int(seconds) if seconds.isdecimal() else 0)
