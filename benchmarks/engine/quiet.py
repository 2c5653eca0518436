"""Refusing to measure on a busy machine."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from ..trial import TrialFailed

_MOST_CORES = 0.3
"""What all other processes together may use."""


def _cores_used_by_others() -> float:
    """CPU seconds since boot, less those of this process and the children that it has reaped."""
    machine = psutil.cpu_times()
    own = os.times()
    busy: float = machine.user + machine.nice + machine.system + getattr(machine, "steal", 0)
    return busy - own.user - own.system - own.children_user - own.children_system


@contextmanager
def _watching(limit: float) -> Iterator[None]:
    began = time.monotonic()
    used = _cores_used_by_others()
    yield
    cores = (_cores_used_by_others() - used) / (time.monotonic() - began)
    if cores > limit:
        raise TrialFailed(
            f"the machine is busy: other programs used {cores:.1f} cores. Close them and try again."
        )


@contextmanager
def quiet_machine(*, throughout: bool) -> Iterator[None]:
    """Raise `TrialFailed` if other programs are at work before the block, or `throughout` it."""
    limit = max(_MOST_CORES, 0.1 * (os.cpu_count() or 1))
    with _watching(limit):
        time.sleep(1)
    with _watching(limit if throughout else float("inf")):
        yield
