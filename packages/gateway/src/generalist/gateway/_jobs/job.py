"""What a job asks for, what has become of it, and the `[jobs]` settings."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from generalist.core import StorageError, TurnEnded
from generalist.core._internal import record
from generalist.gateway._settings import DEFAULT_JOB_TIMEOUT, SessionSettings

_VERSION = 4
_SINCE_VERSION_3 = {"folders", "hosts"}
INTERRUPTED = TurnEnded(
    "interrupted",
    reason="Its worker stopped in the middle of it. It is not run again, as that could repeat "
    "what it had already done.",
)


JobState = Literal[
    "queued",
    "running",
    "cancelled",
    "done",
    "failed",
    "denied",
    "refused",
    "out_of_budget",
    "interrupted",
]
"""Once a job has run to its end, its state is the outcome of its turn."""


@record
class JobRequest:
    """A task, where to do it, and with what rights."""

    prompt: str
    folder: Path
    settings: SessionSettings
    origin: str = "submit"
    """What made it, such as `submit` or `cron:NAME`."""
    timeout: float = DEFAULT_JOB_TIMEOUT
    """The seconds after which it is stopped, whatever it is doing."""
    deliver: str = ""
    """The chat, as CHANNEL:ID, to which a gateway sends its result."""
    sender: str = ""
    """The person in that chat who asked for it, if one did."""
    worktree: str | None = None
    """The name of the Git worktree that it works in. If that is empty, each job has its own."""

    def to_json(self) -> str:
        """The stored form. It is ASCII, so that any database takes any text or file name."""
        values = {key: value for key, value in self.settings.to_json().items() if value is not None}
        seat = {key: value for key, value in values.items() if key not in _SINCE_VERSION_3}
        fields: dict[str, object] = {
            "version": 1,
            "prompt": self.prompt,
            "folder": str(self.folder),
            "seat": seat,
            "origin": self.origin,
            "timeout": self.timeout,
            "deliver": self.deliver,
        }
        # Workers that share a database are not all upgraded at once, so a request is stored as
        # version 1 unless it needs a field that a later version added.
        if self.sender:
            fields |= {"version": 2, "sender": self.sender}
        defaults = SessionSettings().to_json()
        added = {
            key: value
            for key, value in values.items()
            if key not in seat and value != defaults[key]
        }
        if added:
            fields |= {"version": 3, "seat": {**seat, **added}}
        if self.worktree is not None:
            fields |= {"version": 4, "worktree": self.worktree}
        return json.dumps(fields)

    @classmethod
    def from_json(cls, text: str) -> "JobRequest":
        """Raises `StorageError`. An unknown field is refused, since it may be a restriction."""
        try:
            fields = json.loads(text)
            if fields.pop("version") > _VERSION:
                raise StorageError("A newer generalist stored this job. Upgrade to run it.")
            folder = Path(fields.pop("folder"))
            settings = SessionSettings(**fields.pop("seat"))
            return cls(folder=folder, settings=settings, **fields)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise StorageError("This job's stored request is damaged. Submit it again.") from None


@record
class Job:
    """A job, as it stood when it was read."""

    id: str
    state: JobState
    request: JobRequest | None
    """`None` if this release cannot read it."""
    created: datetime
    finished: datetime | None = None
    answer: str = ""
    reason: str = ""
    """Why it is not done."""
    worker: str = ""
    conversation: str = ""
    """The id of its journal, in the worker's profile."""
    branch: str = ""
    """For a job in a worktree: the branch that has its work, unless it ended with none."""
    worktree: str = ""
    """The folder that has that branch."""

    @property
    def is_finished(self) -> bool:
        return self.state not in ("queued", "running")

    def to_json(self) -> dict[str, Any]:
        request = self.request
        return {
            "id": self.id,
            "state": self.state,
            "prompt": request and request.prompt,
            "folder": request and str(request.folder),
            "policy": request and request.settings.policy,
            "origin": request and request.origin,
            "deliver": request and request.deliver,
            "created": self.created.isoformat(timespec="seconds"),
            "finished": self.finished and self.finished.isoformat(timespec="seconds"),
            "answer": self.answer,
            "reason": self.reason,
            "worker": self.worker,
            "conversation": self.conversation,
            "branch": self.branch,
            "worktree": self.worktree,
        }
