"""Saying how to get a dependency that is an extra."""

from importlib.util import find_spec

from generalist.core import ConfigError
from generalist.host.installation import add_extra_command


def how_to_install(module: str, extra: str) -> str:
    """What to do if the top-level `module` is not installed. It is empty if that is."""
    if find_spec(module):
        return ""
    return f"This needs the {extra} extra. Run `{add_extra_command(extra, 'generalist-gateway')}`."


def require(module: str, extra: str) -> None:
    if remedy := how_to_install(module, extra):
        raise ConfigError(remedy)
