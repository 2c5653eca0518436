"""Syntax errors in Python, JSON and TOML files."""

import json
import re
import sys
import tomllib
import warnings

from generalist.core._internal import decode, one_line

SUFFIXES = (".py", ".pyi", ".json", ".toml")
_NAME_FOR_COMPILER = "<changed file>"
# The programs that read these allow comments in them.
_JSON_WITH_COMMENTS = re.compile(
    r"([jt]sconfig[^/]*|\.vscode/[^/]*|devcontainer|\.eslintrc|deno|biome)\.json$"
)


def syntax_error(path: str, content: bytes) -> str:
    """What is wrong with a file of one of the `SUFFIXES`, or an empty string."""
    try:
        if path.endswith((".py", ".pyi")):
            _compile(content)
        elif path.endswith(".toml"):
            tomllib.loads(decode(content) or "")
        elif content.strip() and not _JSON_WITH_COMMENTS.search(path):
            json.loads(decode(content) or "")
    except SyntaxError as error:
        # The project's own Python may be newer than ours, and so accept more.
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        return one_line(f"line {error.lineno}: {error.msg} (by Python {version})", 300)
    except ValueError as error:
        return one_line(str(error), 300)
    except (RecursionError, MemoryError):
        return ""  # It is nested too deeply for us to tell.
    return ""


def _compile(source: bytes) -> None:
    # The compiler's warnings would be printed over the user's screen.
    warnings.filterwarnings("ignore", module=_NAME_FOR_COMPILER)
    compile(source, _NAME_FOR_COMPILER, "exec", dont_inherit=True)
