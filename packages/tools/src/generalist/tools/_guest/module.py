"""The `tools` module that scripts see."""

import os
import shlex
from collections.abc import Callable
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

from .line import BadArguments, PermissionDenied, ToolError, current_line


class _Source(str):
    """An annotation that shows as it is written."""

    def __repr__(self) -> str:
        return str(self)


def signature_of(entry: dict[str, Any]) -> Signature:
    """The signature for an entry of the catalogue."""
    parameters: list[Parameter] = []
    keyword_only = optional_seen = False
    for name, facts in entry["parameters"].items():
        keyword_only |= optional_seen and "default" not in facts
        optional_seen |= "default" in facts
        parameters.append(
            Parameter(
                name,
                Parameter.KEYWORD_ONLY if keyword_only else Parameter.POSITIONAL_OR_KEYWORD,
                default=facts.get("default", Parameter.empty),
                annotation=_Source(facts["type"]) or Parameter.empty,
            )
        )
    if entry["takes_more"]:
        parameters.append(Parameter("_more", Parameter.VAR_KEYWORD))
    return Signature(parameters, return_annotation=_Source(entry["returns"]) or Signature.empty)


def module_contents(catalogue: list[dict[str, Any]], project: str) -> dict[str, Any]:
    names = [entry["name"] for entry in catalogue]

    def missing(name: str) -> None:
        raise AttributeError(f"There is no tools.{name}. The tools are: {', '.join(names)}.")

    return {
        "__name__": "tools",
        "__doc__": "The agent's tools. help(tools.NAME) describes each.",
        "__spec__": None,
        "__all__": names,
        "__dir__": names.copy,
        "__getattr__": missing,
        **{error.__name__: error for error in (ToolError, PermissionDenied, BadArguments)},
        **{entry["name"]: _function(entry, project) for entry in catalogue},
    }


def _function(entry: dict[str, Any], project: str) -> Callable[..., object]:
    name, signature = entry["name"], signature_of(entry)

    def call(*args: object, **kwargs: object) -> object:
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise BadArguments(f"{error}. Call it as tools.{name}{signature}") from None
        more = given.pop("_more", {})
        arguments = {entry["parameters"][key]["key"]: value for key, value in given.items()}
        if entry["follows_cwd"] and (here := _moved_to(project)):
            arguments |= _from_folder(here, name, arguments)
        return current_line().call(name, more | arguments)

    call.__name__ = call.__qualname__ = name
    call.__module__ = "tools"
    call.__doc__ = entry["doc"]
    vars(call)["__signature__"] = signature
    return call


def _moved_to(project: str) -> Path | None:
    try:
        return None if Path().samefile(project) else Path.cwd()
    except OSError:
        return None


def _from_folder(here: Path, name: str, arguments: dict[str, Any]) -> dict[str, str]:
    """After `os.chdir`, a tool must mean the same file as `open` does, and show the user so."""
    if name == "bash":
        return {"command": f"cd {shlex.quote(str(here))} || exit\n{arguments['command']}"}
    path = arguments.get("path", ".")
    if not isinstance(path, str | os.PathLike) or os.fspath(path).startswith("~"):
        return {}
    return {"path": str(here / path)}
