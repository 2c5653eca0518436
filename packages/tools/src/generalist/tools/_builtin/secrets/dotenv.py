"""Reading the secrets of a dotenv file, in whichever dialect, and however broken it is."""

import re
from collections.abc import Iterator

from generalist.core._internal import Secret, secrets_in

_FILE_NAME = re.compile(r"(^|\.)env(rc)?($|[._~-])|^\.flaskenv$", re.IGNORECASE)
_EXAMPLE_OR_CODE = (
    r"(?i)(^|[._-])(example|sample|template|tmpl|tpl|dist|schema)s?($|[._-])"
    r"|\.([cm]?[jt]sx?|pyc?|pyi|rb|go|rs|java|php|c|h|cpp|md|rst|html|map)$"
)
# A line that is commented out often holds the key of another environment.
_ASSIGNMENT = re.compile(
    r"^[ \t#\ufeff]*+(?:export[ \t]++)?([A-Za-z_][\w.-]*+)[ \t]*+(?:=|: )[ \t]*+", re.MULTILINE
)
_QUOTED = re.compile(
    r'"""(.{0,32000}?)"""|"((?:\\.|[^"\\])*+)"|\'((?:\\\'|[^\'])*+)\'|`([^`]*+)`', re.DOTALL
)
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_ESCAPE = re.compile(r"""\\([nrt"'\\$])""")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_DEFAULT = re.compile(r"\$\{\w+:?-([^{}]*)\}")


def is_dotenv(name: str) -> bool:
    """Whether a file with this name holds real settings, as `.env.local` and `prod.env` do."""
    if "env" not in name.lower():
        return name == ".dev.vars"
    return bool(_FILE_NAME.search(name)) and not re.search(_EXAMPLE_OR_CODE, name)


def dotenv_secrets(text: str) -> Iterator[Secret]:
    for name, value in _values(text):
        yield from secrets_in(name, value, is_dotenv=True)


def _values(text: str) -> Iterator[tuple[str, str]]:
    """Each value as it is written, and as programs read it."""
    value_end = 0
    for assignment in _ASSIGNMENT.finditer(text):
        name = assignment[1]
        if quoted := _QUOTED.match(text, assignment.end()):
            written = quoted[quoted.lastindex or 0]
            # A quote that was never closed seems to end at the start of another value.
            is_closed = not text[quoted.end() : quoted.end() + 1].strip(" \t\r\n#;")
            if is_closed and assignment.start() >= value_end:
                value_end = quoted.end()
                yield name, written
                yield name, _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), written)
                continue
        line = _REST_OF_LINE.match(text, assignment.end())
        written = re.split(r"(?:^|\s)#", line[0] if line else "")[0].strip(" \t\"'`")
        default = _DEFAULT.fullmatch(written)
        yield name, default[1] if default else written
