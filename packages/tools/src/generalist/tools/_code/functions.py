"""A tool as a Python function, whatever its name and schema are like."""

import keyword
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from generalist.core import ToolSpec

_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
    "null": "None",
}
_FILE_TOOLS = "read_file view_image write_file edit_file patch_file list_directory grep glob"
# For each family and name, the argument that must follow a script's `os.chdir`.
_PATH_ARGUMENTS = {
    **{("", name): "path" for name in _FILE_TOOLS.split()},
    **{("git", name): "folder" for name in ("git_status", "git_diff", "git_log")},
    ("", "bash"): "cwd",
    ("process", "process_start"): "cwd",
    ("kernel", "install"): "package",
}
_DEEPEST = 4
# With any of these, `properties` may not name every argument.
_OPEN_ENDED = ("allOf", "anyOf", "oneOf", "if", "$ref", "patternProperties", "dependentSchemas")


def identifiers(names: Iterable[str], reserved: Iterable[str]) -> dict[str, str]:
    """A different identifier for each name. Names that Python can spell get first choice."""
    wanted = {name: _identifier(name) for name in names}
    taken = set(reserved)
    given = {}
    for name in sorted(wanted, key=lambda name: (wanted[name] != name, name)):
        choice = wanted[name]
        number = 1
        while choice in taken:
            number += 1
            choice = f"{wanted[name]}_{number}"
        taken.add(choice)
        given[name] = choice
    return {name: given[name] for name in wanted}


def entry(name: str, spec: ToolSpec) -> dict[str, Any]:
    """What the process that runs scripts needs to make a function for a tool."""
    schema = _resolved(spec.parameters, spec.parameters)
    closed = isinstance(schema.get("properties"), dict) and schema.keys().isdisjoint(_OPEN_ENDED)
    properties = _dict(schema.get("properties"))
    path_argument = _PATH_ARGUMENTS.get((spec.family, name))
    return {
        "name": name,
        "tool": spec.name,
        "family": spec.family,
        "description": spec.description,
        "schema": spec.parameters,
        "parameters": _parameters(schema, spec.parameters),
        "takes_more": schema.get("additionalProperties", not closed) is not False,
        "returns": spec.returns,
        "path_argument": path_argument if path_argument in properties else None,
        "takes_environment": path_argument == "cwd" and "env" in properties,
    }


def _identifier(name: str) -> str:
    name = unicodedata.normalize("NFKC", name)  # As Python does to a script's names.
    name = name if name.isidentifier() else re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
    if name.startswith("__"):  # Python's own, or mangled inside a class.
        name = "_" + name.lstrip("_")
    return f"{name}_" if keyword.iskeyword(name) else name


def _parameters(schema: dict[str, Any], root: object) -> dict[str, Any]:
    required = dict.fromkeys(key for key in _list(schema.get("required")) if isinstance(key, str))
    properties = _dict(schema.get("properties"))
    parameters: dict[str, dict[str, Any]] = {}
    for key, name in identifiers([*properties, *required], reserved=["_more"]).items():
        parameters[name] = {"key": key, "type": _annotation(properties.get(key), root)}
        if key not in required:
            parameters[name]["default"] = _dict(properties[key]).get("default")
    return parameters


def _annotation(schema: Any, root: object, depth: int = 0) -> str:
    """A schema as a Python type, or nothing where it has no short form."""
    if depth > _DEEPEST:
        return ""
    schema = _resolved(schema, root)
    if 0 < len(choices := _list(schema.get("enum"))) <= 8:
        return f"Literal{choices}"
    kind = schema.get("type")
    options = [{"type": name} for name in _list(kind)]
    if options := options or _list(schema.get("anyOf") or schema.get("oneOf")):
        names = dict.fromkeys(_annotation(option, root, depth + 2) for option in options[:9])
        return " | ".join(names) if all(names) and len(options) <= 8 else ""
    if kind == "array" and (item := _annotation(schema.get("items"), root, depth + 1)):
        return f"list[{item}]"
    return _TYPES.get(str(kind), "")


def _resolved(schema: object, root: object) -> dict[str, Any]:
    """The schema, with what its `$ref` points at if that is in the same document."""
    own = dict(_dict(schema))
    if not str(own.get("$ref")).startswith("#/"):
        return own
    for step in own.pop("$ref").split("/")[1:]:
        root = _dict(root).get(step.replace("~1", "/").replace("~0", "~"))
    return _dict(root) | own


def _dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []
