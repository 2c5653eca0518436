"""One commit of a Git repository, as a tar archive.

Nothing is checked out, so no hook, filter or submodule runs. The user's own Git settings still
give credentials, proxies and mirrors.
"""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from generalist.core import ConfigError, GeneralistError
from generalist.core._internal import one_line
from generalist.host.environment import child_environment
from generalist.tools._custom.skill_library.tree import LARGEST_TAR, MOST_BYTES, too_large

_SECONDS = 300
_SETTINGS = ("core.hooksPath=/dev/null", "gc.auto=0", "maintenance.auto=0", "fetch.unpackLimit=1")
_VERBATIM = "* -text -filter -ident -export-ignore -export-subst !eol !working-tree-encoding\n"
_UNATTENDED = {
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
# A hook that runs us has these set to its own repository.
_ANOTHER_REPOSITORY = re.compile(r"GIT_(.*DIR.*|WORK_TREE|INDEX_FILE|NAMESPACE|QUARANTINE_PATH)")


def export(url: str, ref: str, label: str, environment: Mapping[str, str] | None) -> bytes:
    if ref and not re.fullmatch(r"\w[\w./@+-]*", ref):
        raise ConfigError(f"{ref!r} is not a branch, a tag or a commit.")
    inherited = child_environment(environment).items()
    variables = {k: v for k, v in inherited if not _ANOTHER_REPOSITORY.fullmatch(k)} | _UNATTENDED
    with tempfile.TemporaryDirectory(prefix="generalist-git-") as name:
        folder = Path(name)
        (folder / "info").mkdir()
        (folder / "info" / "attributes").write_text(_VERBATIM)
        for arguments in (
            ["init", "--bare", "--template="],
            [
                "fetch",
                "--depth=1",
                "--no-tags",
                "--no-recurse-submodules",
                "--",
                url,
                ref or "HEAD",
            ],
            ["archive", "--format=tar", "--output=tree.tar", "FETCH_HEAD"],
        ):
            if complaint := _run(arguments, folder, variables):
                raise GeneralistError(
                    f"Git cannot fetch {label}: {one_line(complaint.replace(url, label), 300)} "
                    "Check the address, the ref, and that Git can reach it without a prompt."
                )
        return (folder / "tree.tar").read_bytes()


def _run(arguments: list[str], folder: Path, variables: dict[str, str]) -> str:
    """What went wrong, if anything did."""
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    with (folder / "log").open("wb") as log:
        try:
            process = subprocess.Popen(
                ["git", f"--git-dir={folder}", *settings, *arguments],
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # with no terminal, ssh cannot ask anything
            )
        except FileNotFoundError:
            raise ConfigError("Git is not installed. Install it, or give an archive.") from None
    try:
        if not _ends_in_time(process, folder):
            return f"it took over {_SECONDS} s."
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if process.returncode == 0:
        return ""
    return (folder / "log").read_text(errors="replace").strip() or "it gave no reason."


def _ends_in_time(process: "subprocess.Popen[bytes]", folder: Path) -> bool:
    deadline = time.monotonic() + _SECONDS
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.2)
            return True
        with suppress(FileNotFoundError):  # Git has just renamed a file
            if sum(path.stat().st_size for path in folder.rglob("*")) > MOST_BYTES + LARGEST_TAR:
                raise too_large()
    return False
