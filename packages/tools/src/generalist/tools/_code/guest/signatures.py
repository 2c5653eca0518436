"""The signature of a tool's function."""

from inspect import Parameter, Signature
from typing import Any


class _Source(str):
    """An annotation that shows as it is written."""

    def __repr__(self) -> str:
        return str(self)


def signature_of(entry: dict[str, Any]) -> Signature:
    """The signature for an entry of the catalogue."""
    parameters: list[Parameter] = []
    keyword_only = False
    optional_seen = False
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
