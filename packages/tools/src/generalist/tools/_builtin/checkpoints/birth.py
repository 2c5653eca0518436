"""When a file was made. Unlike its other times, that stays the same through a move and an edit."""

import ctypes
import os
import struct
import sys
from functools import cache

_CURRENT_FOLDER = -100
_DO_NOT_FOLLOW = 0x100
_BIRTH_TIME = 0x800
_STATX_BYTES = 256
_BIRTH_TIME_OFFSET = 80


def birth_time(path: str) -> int | None:
    """In nanoseconds, or `None` if the file system does not say."""
    if sys.platform != "linux":
        try:
            return int(os.lstat(path).st_birthtime * 1e9)
        except OSError:
            return None
    # On Linux only `statx` gives it, which Python does not offer.
    statx = getattr(_libc(), "statx", None)
    result = ctypes.create_string_buffer(_STATX_BYTES)
    if not statx or statx(_CURRENT_FOLDER, os.fsencode(path), _DO_NOT_FOLLOW, _BIRTH_TIME, result):
        return None
    (known_fields,) = struct.unpack_from("I", result)
    seconds, nanoseconds = struct.unpack_from("qI", result, _BIRTH_TIME_OFFSET)
    return seconds * 1_000_000_000 + nanoseconds if known_fields & _BIRTH_TIME and seconds else None


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
