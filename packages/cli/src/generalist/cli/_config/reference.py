"""An annotated `config.toml`, made from the sections' own models."""

import json
import textwrap
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from generalist.cli._arguments import Options
from generalist.cli._config.file import NAMED, SECTIONS
from generalist.cli._console.exit_status import DONE
from generalist.core._internal import Settings

_INTRODUCTION = """\
# Every setting of ~/.generalist/config.toml, as `generalist config reference` prints it.
# Remove the # before a setting to use it. Its value here is the default, unless it says otherwise.
# Flags, the environment and ~/.generalist.env outrank this file. Keys belong in the last of those.
"""
_EXAMPLES: dict[object, object] = {bool: True, int: 1000, float: 60.0, tuple: [], dict: {}}


def print_reference(options: Options) -> int:
    print(reference(), end="")
    return DONE


def reference() -> str:
    """As it stands, it sets nothing."""
    lines = [_INTRODUCTION]
    for section, model in SECTIONS.items():
        lines += [f"[{section}]", *_settings(model)]
    for kind, model in NAMED.items():
        lines += [*_comment((model.__doc__ or "").partition("\n")[0]), f"# [{kind}.NAME]"]
        lines += _settings(model)
    return "\n".join(lines)


def _settings(model: type[Settings]) -> Iterator[str]:
    for key, field in model.model_fields.items():
        yield from _comment(" ".join(_notes(field)))
        default = field.get_default(call_default_factory=True)
        [example] = field.examples or [_example(key, _kind(field.annotation))]
        value = example if default is None else default
        yield f"# {key} = {json.dumps(value, default=str)}\n"


def _notes(field: FieldInfo) -> Iterator[str]:
    yield field.description or ""
    kind = _kind(field.annotation)
    if get_origin(kind) is Literal:
        yield f"One of: {', '.join(map(str, get_args(kind)))}."
    elif isinstance(kind, type) and issubclass(kind, Settings):
        yield f"A table with: {', '.join(kind.model_fields)}."
    if field.default is None:
        yield "Not set by default."


def _kind(annotation: Any) -> Any:
    """The type, without `| None` and constraints."""
    while get_origin(annotation) in (Union, UnionType, Annotated):
        annotation = next(each for each in get_args(annotation) if each is not NoneType)
    return annotation


def _example(key: str, kind: Any) -> object:
    if key.endswith("_url"):
        return "https://example.com"
    if get_origin(kind) is Literal:
        return get_args(kind)[0]
    if isinstance(kind, type) and issubclass(kind, Settings):
        return {}
    return _EXAMPLES.get(get_origin(kind) or kind, "")


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text.strip(), 100, initial_indent="## ", subsequent_indent="## ")
