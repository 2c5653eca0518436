"""The commands that change this very installation, going by the installer's own records.

Our packages are on no public index, so each command says where they came from.
"""

import json
import shlex
import sys
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

_BUNDLE = "generalist-agent"


def add_extra_command(extra: str, package: str = _BUNDLE, extra_of_package: str = "") -> str:
    """The shell command that adds an extra, and keeps all else that is installed.

    `package` is what has the extra where only a library is installed. `extra_of_package` is the
    extra's name there, if that differs.
    """
    if _is_tool():
        return shlex.join(_tool_install([extra]))
    if clone := _clone_that_we_run_in():
        return shlex.join(["uv", "sync", "--inexact", "--project", str(clone), "--extra", extra])
    if _BUNDLE in _records():
        wanted = _requirement(_BUNDLE, [extra])
    else:
        wanted = _requirement(package, [extra_of_package or extra])
    return shlex.join([*_uv_pip_install(), wanted])


def update_command() -> str:
    """The shell command that updates generalist, or "" if it was installed from wheels."""
    origin = _origin(_BUNDLE)
    clone = _clone()
    if not clone and "vcs_info" not in origin:
        return ""
    commands = []
    if clone and (clone / ".git").exists():
        commands.append(["git", "-C", str(clone), "pull"])
    if _is_tool():
        commands.append(["uv", "tool", "upgrade", "--reinstall", _BUNDLE])
    elif _clone_that_we_run_in():
        commands.append(["uv", "sync", "--inexact", "--project", str(clone)])
    else:
        commands.append([*_uv_pip_install(), "--upgrade", _requirement(_BUNDLE)])
    return " && ".join(map(shlex.join, commands))


def managed_python_command() -> str:
    """The shell command that installs generalist again as a tool, on a Python that uv supplies."""
    return shlex.join([*_tool_install([], keep_python=False), "--reinstall", "--managed-python"])


def _is_tool() -> bool:
    return _receipt().exists()


def _receipt() -> Path:
    return Path(sys.prefix, "uv-receipt.toml")


def _tool_install(more_extras: Sequence[str], *, keep_python: bool = True) -> list[str]:
    """`uv tool install` removes whatever it is not given, so this repeats the last request."""
    tool: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        tool = tomllib.loads(_receipt().read_text(encoding="utf-8")).get("tool", {})
    extras = []
    others = []
    for wanted in tool.get("requirements", []):
        if wanted["name"] == _BUNDLE:
            extras += wanted.get("extras", [])
            continue
        is_editable = "editable" in wanted
        others.append("--with-editable" if is_editable else "--with")
        specifier = wanted.get("specifier", "")
        others.append(_requirement(wanted["name"], wanted.get("extras", []), specifier))

    command = ["uv", "tool", "install"]
    if _origin(_BUNDLE).get("dir_info", {}).get("editable"):
        command.append("--editable")
    command += [_requirement(_BUNDLE, [*extras, *more_extras]), *others]
    if keep_python and "python" in tool:
        command += ["--python", tool["python"]]
    return command


def _uv_pip_install() -> list[str]:
    # pip cannot follow a workspace, and would ask an index for our other packages.
    return ["uv", "pip", "install", "--python", sys.executable]


def _requirement(package: str, extras: Sequence[str] = (), specifier: str = "") -> str:
    """A requirement that gets the package from where it came before."""
    name = f"{package}[{','.join(sorted(set(extras)))}]" if extras else package
    origin = _origin(package)
    if not origin:
        return name + specifier
    url = origin["url"]
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}"
        if revision := repository.get("requested_revision"):
            url += f"@{revision}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f"{name} @ {url}"


def _clone() -> Path | None:
    origin = _origin(_BUNDLE)
    if "dir_info" not in origin:
        return None
    return Path(unquote(urlsplit(origin["url"]).path))


def _clone_that_we_run_in() -> Path | None:
    clone = _clone()
    if clone and Path(sys.prefix).resolve() == (clone / ".venv").resolve():
        return clone
    return None


def _origin(package: str) -> dict[str, Any]:
    """The package's `direct_url.json`, which is empty if the package came from an index."""
    with suppress(KeyError, OSError, ValueError):
        return dict(json.loads(Path(_records()[package], "direct_url.json").read_bytes()))
    return {}


@cache
def _records() -> dict[str, Path]:
    """Each installed package's `.dist-info` folder.

    A start can need these, where importing `importlib.metadata` would cost far more.
    """
    records: dict[str, Path] = {}
    for folder in filter(None, sys.path):
        with suppress(OSError):
            for record in Path(folder).glob("*.dist-info"):
                package = record.name.partition("-")[0].lower().replace("_", "-")
                records.setdefault(package, record)
    return records
