"""What a tool from elsewhere may be called."""

import keyword
import re

from generalist.core import ConfigError

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_RESERVED = ("python", "update_goal", "ToolError")


def check_tool_name(name: object) -> str:
    """It must suit every provider, and be a function's name in scripts."""
    if not isinstance(name, str) or not _NAME.fullmatch(name) or keyword.iskeyword(name):
        raise ConfigError(
            f"{name!r} cannot be a tool's name: use a letter and then up to 63 letters, digits "
            "or underscores, and no Python keyword"
        )
    if name in _RESERVED:
        raise ConfigError(f"the name {name} is reserved, so choose another")
    return name
