"""One commit of a Git repository, as a tar archive.

Nothing is checked out, so no hook, filter or submodule runs. The user's own Git settings still
give credentials, proxies and mirrors.
"""

import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from generalist.core import ConfigError, GeneralistError
from generalist.core._internal import one_line
from generalist.host.certificates import bundle_for_programs
from generalist.host.git import run_git
from generalist.host.proxies import proxy_for
from generalist.tools._custom.skill_library.tree import LARGEST_TAR, MOST_BYTES, too_large

_SECONDS = 300
_PROTOCOLS = "https:http:ssh:git:file"
_SETTINGS = ("-c", "gc.auto=0", "-c", "maintenance.auto=0", "-c", "fetch.unpackLimit=1")
# These attributes outrank the repository's own, so that every file is exported as it is stored.
_VERBATIM = "* -text -filter -ident -export-ignore -export-subst !eol !working-tree-encoding\n"
_PROXY_VARIABLE = re.compile(r"(https?|all)_proxy", re.IGNORECASE)
_NO_PROMPTS = {"GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "never"}


def export(url: str, ref: str, label: str, environment: Mapping[str, str] | None) -> bytes:
    """Fetch `ref`, or else HEAD. Errors call it `label`, because the URL may hold a password."""
    if ref and not re.fullmatch(r"\w[\w./@+-]*", ref):
        raise ConfigError(f"{ref!r} is not a branch, a tag or a commit.")
    inherited = os.environ if environment is None else environment
    steps = (
        ["init", "--bare", "--template="],
        ["fetch", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", url, ref or "HEAD"],
        ["archive", "--format=tar", "--output=tree.tar", "FETCH_HEAD"],
    )
    with tempfile.TemporaryDirectory(prefix="generalist-git-") as name:
        folder = Path(name)
        (folder / "info").mkdir()
        (folder / "info" / "attributes").write_text(_VERBATIM)
        variables = {**_with_our_network(url, inherited, folder), **_NO_PROMPTS}
        for arguments in steps:
            if problem := _run(arguments, folder, variables):
                # Git may quote the address in a form of its own, with the token in its query.
                problem = re.sub(r"\w+://[^\s']+", lambda _: label, problem.replace(url, label))
                raise GeneralistError(
                    f"Git cannot fetch {label}: {one_line(problem, 300)} "
                    "Check the address, the ref, and that Git can reach it without a prompt."
                )
        return (folder / "tree.tar").read_bytes()


def _with_our_network(url: str, inherited: Mapping[str, str], folder: Path) -> Mapping[str, str]:
    """Variables with which Git takes the proxy and the certificates that our own clients would.

    Git reads `socks://` as SOCKS4, ignores `HTTP_PROXY`, and takes one file of authorities.
    """
    if not url.lower().startswith(("http://", "https://")):
        return inherited
    try:
        parts = urlsplit(url)
        proxy = proxy_for(parts.scheme, parts.hostname or "", parts.port)
    except ValueError:
        return inherited  # Git will say what is wrong with the address.
    variables = {k: v for k, v in inherited.items() if not _PROXY_VARIABLE.fullmatch(k)}
    if proxy:
        variables["all_proxy"] = proxy.url
    if "GIT_SSL_CAINFO" not in variables and (bundle := bundle_for_programs()):
        file = folder / "authorities.pem"
        file.write_bytes(bundle)
        variables["GIT_SSL_CAINFO"] = str(file)
    return variables


def _run(arguments: list[str], folder: Path, variables: Mapping[str, str]) -> str:
    """Run Git on the bare repository in `folder`. Returns what went wrong, or ""."""
    try:
        result = run_git(
            folder,
            f"--git-dir={folder}",
            *_SETTINGS,
            *arguments,
            environment=variables,
            protocols=_PROTOCOLS,
            timeout=_SECONDS,
            while_waiting=lambda: _check_size(folder),
        )
    except FileNotFoundError:
        raise ConfigError("Git is not installed. Install it, or give an archive.") from None
    except TimeoutError:
        return f"it took over {_SECONDS} s."
    if result.status == 0:
        return ""
    return result.errors.strip() or "it gave no reason."


def _check_size(folder: Path) -> None:
    """Stop a fetch that is filling the disk."""
    with suppress(FileNotFoundError):  # Git has just renamed a file.
        if sum(path.stat().st_size for path in folder.rglob("*")) > MOST_BYTES + LARGEST_TAR:
            raise too_large()
