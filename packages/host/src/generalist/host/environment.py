"""The environment that commands and scripts get."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from generalist.core._internal import known_key_variables

_NO_EDITOR = (
    "sh -c 'echo There is no terminal here, so no editor can open. Give the text with a flag "
    "such as -m, or accept it as it is with GIT_EDITOR=true. >&2; exit 1' editor"
)
_NON_INTERACTIVE = {
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR"), _NO_EDITOR),
    **dict.fromkeys(("PAGER", "GIT_PAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
}


def child_environment(user: Mapping[str, str] | None) -> dict[str, str]:
    """The user's environment, without our keys or our virtualenv, and with prompts turned off."""
    source = os.environ if user is None else user
    # Through GPG_TTY, a passphrase prompt would draw on our screen.
    withheld = known_key_variables() | {"GPG_TTY"}
    environment = {name: value for name, value in source.items() if name not in withheld}
    if environment.pop("UV_RUN_RECURSION_DEPTH", None):
        environment.pop("UV", None)
    if sys.prefix != sys.base_prefix:
        _deactivate(environment, Path(sys.prefix))
    # On a pipe, Python would hold its output back, and lose it if it were ended at a timeout.
    environment.setdefault("PYTHONUNBUFFERED", "1")
    return environment | _NON_INTERACTIVE


def _deactivate(environment: dict[str, str], venv: Path) -> None:
    if _same(environment.get("VIRTUAL_ENV", ""), venv):
        del environment["VIRTUAL_ENV"]
        environment.pop("VIRTUAL_ENV_PROMPT", None)
    if "PATH" in environment:
        kept = [e for e in environment["PATH"].split(os.pathsep) if not _same(e, venv / "bin")]
        environment["PATH"] = os.pathsep.join(kept) or os.defpath


def _same(entry: str, folder: Path) -> bool:
    try:
        return bool(entry) and folder.samefile(entry)
    except OSError:
        return False
