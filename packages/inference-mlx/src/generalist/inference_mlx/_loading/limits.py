"""The limit on open files, which mlx-lm sets for the whole process when it is imported."""

import importlib
import resource

_OPEN_FILES = 4096  # a pack has a file for each tensor, and MLX holds each open until it is read


def import_mlx_lm() -> None:
    """Import mlx-lm, only ever raising the limit. Call this before anything else imports it.

    Left alone it lowers the hard limit for good, for every command that the agent runs too, and
    fails where that limit is lower already. It has no option against that, so `setrlimit` is made
    to do nothing during the import.
    """
    setrlimit = resource.setrlimit
    resource.setrlimit = lambda *arguments: None
    try:
        importlib.import_module("mlx_lm")
    finally:
        resource.setrlimit = setrlimit
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
