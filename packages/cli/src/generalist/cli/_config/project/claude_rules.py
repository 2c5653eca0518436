"""Putting Claude Code's deny rules, such as `Bash(git push:*)`, into our own words."""

import re
from typing import NamedTuple

from generalist.core._internal import lazy_regex

_RULE = lazy_regex(r"([\w*-]+)(?:\((.*)\))?", re.DOTALL)
_WHOLE_TOOLS = {
    "Bash": ("bash",),
    "Read": ("read_file", "grep", "view_image"),
    "Edit": ("write_file", "edit_file", "patch_file"),
    "Write": ("write_file",),
    "Grep": ("grep",),
    "WebFetch": ("http_fetch",),
    "WebSearch": ("web_search",),
}
# People deny these to save tokens. To hide them from programs too would break the build.
_BUILD_FOLDERS = lazy_regex(
    r"(^|/)(node_modules|dist|build|out|target|vendor|coverage|__pycache__|\.venv|venv|\.next"
    r"|\.git)(/|$)|(\.lock|-lock\.\w+)$"
)


class Translation(NamedTuple):
    """Values for `[policy] deny` and `[policy] hide`."""

    deny: tuple[str, ...]
    hide: tuple[str, ...] = ()


def translate(rule: str) -> Translation | None:
    """`None` if it has no plain counterpart here."""
    parts = _RULE.fullmatch(rule.strip())
    if not parts:
        return None
    tool = parts[1]
    subject = (parts[2] or "").strip()
    if subject in ("", "*"):
        names = _mcp_tools(tool) if tool.startswith("mcp__") else _WHOLE_TOOLS.get(tool)
        return Translation(names) if names else None
    if tool == "Bash":
        return Translation(tuple(f"bash: {glob}" for glob in _commands(subject)))
    if tool == "WebFetch" and (host := re.fullmatch(r"domain:([\w.*-]+)", subject)):
        return Translation((f"http_fetch: *://{host[1]}", f"http_fetch: *://{host[1]}[/:?#]*"))
    if subject.startswith("!"):  # It makes an exception to another rule.
        return None
    if tool in ("Edit", "Write", "MultiEdit"):
        return Translation(tuple(f"write_file: {glob}" for glob in _paths(subject)))
    if tool == "Read":
        globs = _paths(subject)
        deny = tuple(f"{name}: {glob}" for glob in globs for name in ("read_file", "write_file"))
        # The model reads files from Python as readily as with a tool, and only `hide` stops that.
        hide = (glob.removesuffix("/*") for glob in globs if not _BUILD_FOLDERS.search(glob))
        return Translation(deny, tuple(hide))
    return None


def _mcp_tools(name: str) -> tuple[str, ...]:
    server, _, tool = name.removeprefix("mcp__").partition("__")
    if server == "*" or not server:
        return ()
    return (re.sub(r"[^\w*]", "_", f"{server}_{tool or '*'}", flags=re.ASCII),)


def _commands(pattern: str) -> list[str]:
    """Only `*` is a wildcard there. At the end, after a space or a colon, it may be nothing."""
    glob = re.sub(r"[?\[]", r"[\g<0>]", pattern)
    if glob.endswith((":*", " *")):
        start = glob[:-2].rstrip()
        return [start, f"{start} *"]
    return [glob]


def _paths(pattern: str) -> list[str]:
    """There, `/a` starts at the project and `//a` at the root. Here, `*` crosses folders."""
    if pattern.startswith("//"):
        pattern = pattern[1:]
    elif pattern.startswith("**/") and "/" not in pattern[3:].removesuffix("/**"):
        pattern = pattern[3:].removesuffix("/**")  # A bare name is meant at any depth.
    elif not pattern.startswith(("~/", "./", "../")) and "/" in pattern.rstrip("/"):
        pattern = f"./{pattern.lstrip('/')}"
    forms = (pattern.replace("/**/", "/"), pattern)
    return list(dict.fromkeys(re.sub(r"\*\*+", "*", form) for form in forms))
