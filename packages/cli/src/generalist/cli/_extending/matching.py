"""Whether a hook's `tool` is the name of anything."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from generalist.core import Toolset
from generalist.core._internal import JsonObject


def unmatched(hooks: list[JsonObject], toolset: Toolset) -> Iterator[str]:
    """A warning for each. It is no error, since a server's tools are not known until it starts."""
    names = {tool.spec.name for tool in (*toolset.enabled(), *toolset.offered())}
    names.update(toolset.unavailable())
    for hook in hooks:
        if not any(fnmatchcase(name.lower(), hook["tool"]) for name in names):
            yield (
                f"Hook {hook['number']} is for {hook['tool']}, which matches no tool, unless an "
                "MCP server or a plugin brings one. See `generalist tools list`."
            )
