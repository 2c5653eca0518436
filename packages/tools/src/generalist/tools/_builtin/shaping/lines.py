"""Methods that work line by line. Each takes time in proportion to its text."""

import re
from itertools import groupby

_MATCH = re.compile(r"([^\s:]{1,300}):(\d+:.*)", re.DOTALL)
_ANSI = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\))")
_STAMP = re.compile(r"^\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]?")
_PASS = re.compile(
    r"[^\s:]+::.* PASSED(?: +\[ *\d+%\])?"  # pytest
    r"|(?:\[gw\d+\] \[ *\d+%\] )?PASSED [^\s:]+::.*"
    r"|test.* \.\.\. ok"  # unittest and cargo
    r"|=== RUN .*| *--- PASS: .*"  # go
    r"| *[✓✔] .*|ok \d+ - [^#]*"  # jest, vitest and TAP
)
_DIFF_HEADERS = re.compile(
    r"^(diff --git .*\n(?:(?:new|deleted) file mode .*\n)?)index .*\n(?:--- .*\n\+\+\+ .*\n)?",
    re.MULTILINE,
)
_COMMENT = re.compile(r"[ \t]*(?:#(?: .*)?|//.*)\r?")
_LEAST_RUN = 3


def group_by_file(text: str) -> str:
    """Name each file once, above its `line:text` matches, which stay exactly as they were."""
    shaped = []
    for path, run in groupby(text.split("\n"), _path_of):
        matches = list(run)
        if path and len(matches) > 1:
            shaped += [f"{path}:", *(line[len(path) + 1 :] for line in matches)]
        else:
            shaped += matches
    return "\n".join(shaped)


def without_ansi(text: str) -> str:
    return _ANSI.sub("", text)


def without_overwritten(text: str) -> str:
    """Of a line that was drawn again and again, such as a progress bar, keep the last state."""
    lines = text.split("\n")
    return "\n".join(line[line.rstrip("\r").rfind("\r") + 1 :] for line in lines)


def without_repeats(text: str) -> str:
    """Count a run of lines that differ in nothing but the time at their start."""
    shaped = []
    for message, run in groupby(text.split("\n"), lambda line: _STAMP.sub("", line)):
        first, *rest = run
        if len(rest) < _LEAST_RUN or not message.strip():
            shaped += [first, *rest]
        else:
            until = f", until {stamp[0]}" if (stamp := _STAMP.match(rest[-1])) else ""
            shaped += [first, f"[repeated {len(rest):,} more times{until}]"]
    return "\n".join(shaped)


def without_passes(text: str) -> str:
    """Keep all of a test run but the lines that only say that a test began or passed."""
    shaped: list[str] = []
    for passed, run in groupby(text.split("\n"), _is_a_pass):
        lines = list(run)
        many = passed and len(lines) >= _LEAST_RUN
        shaped += [f"[{len(lines):,} lines of passing tests]"] if many else lines
    return "\n".join(shaped)


def without_diff_headers(text: str) -> str:
    """Drop the hashes, and the two lines that name each file again."""
    return _DIFF_HEADERS.sub(r"\1", text)


def without_diff_context(text: str) -> str:
    shaped = []
    in_hunk = False
    for line in text.split("\n"):
        in_hunk = line.startswith("@@ ") or (in_hunk and line.startswith((" ", "+", "-", "\\")))
        if not (in_hunk and line.startswith(" ")):
            shaped.append(line)
    return "\n".join(shaped)


def without_comments(text: str) -> str:
    """Drop the lines that hold nothing but a `#` or `//` comment."""
    return "\n".join(line for line in text.split("\n") if not _COMMENT.fullmatch(line))


def _path_of(line: str) -> str:
    """A path has a dot or a slash and a letter, unlike the start of a time of day."""
    found = _MATCH.fullmatch(line)
    path = found[1] if found else ""
    return path if ("." in path or "/" in path) and any(map(str.isalpha, path)) else ""


def _is_a_pass(line: str) -> bool:
    return len(line) < 500 and bool(_PASS.fullmatch(line.rstrip()))
