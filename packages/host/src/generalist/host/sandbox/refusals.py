"""The record of what the sandbox has refused, from which the model's hints are made."""

import re
import time
from collections import deque
from dataclasses import field

from generalist.core._internal import record

_MOST_KEPT = 500


@record
class Refusal:
    """One thing that a sandboxed program was not allowed to do."""

    sign: str
    """A regular expression for a program's complaint about it. A certain one needs none."""
    reason: str
    """A whole sentence for the model."""
    is_certain: bool = True
    """Whether it surely matters. Programs try many things that they can do without, such as
    caching, and those are mentioned only if the output has the sign."""
    at: float = field(default_factory=time.monotonic)
    has_remedy: bool = False
    """The reason says what to do, so the model is not pointed to `outside=True`."""

    def matters_to(self, output: str) -> bool:
        return self.is_certain or bool(re.search(self.sign, output, re.IGNORECASE))


class Refusals:
    """The latest refusals. Any thread can add one."""

    def __init__(self) -> None:
        self._latest: deque[Refusal] = deque(maxlen=_MOST_KEPT)

    def add(self, refusal: Refusal) -> None:
        self._latest.append(refusal)

    def since(self, start: float) -> list[Refusal]:
        """Those since a moment of `time.monotonic`, oldest first."""
        return [refusal for refusal in self._latest.copy() if refusal.at >= start]
