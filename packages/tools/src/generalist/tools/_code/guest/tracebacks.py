"""Tracebacks that show the script's frames and none of ours."""

import itertools
import traceback
from pathlib import Path

SCRIPT_PREFIX = "<script "
_OURS = str(Path(__file__).parent)


def format_failure(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = itertools.dropwhile(
        lambda frame: not frame.filename.startswith(SCRIPT_PREFIX), report.stack
    )
    pending = [report]
    while pending:
        part = pending.pop()
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(_OURS)]
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or [])])
    return "".join(report.format())
