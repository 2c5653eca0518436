"""What a check has found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of the doctor's report. `check` names what was looked at, such as "sandbox"."""

    check: str
    level: Literal["ok", "note", "problem"]
    """A note is about something optional. A problem stops what the user has asked for."""
    detail: str
    fix: str = ""
    """Empty if there is nothing to do, or if `detail` is an error that names its own remedy."""
