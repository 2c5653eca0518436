"""The methods that shorten a result, and the choice of those that suit its shape.

A family is a shape of text, such as a log or a diff, and has one or more methods. Each method takes
time in proportion to its text.
"""

import html
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

# Methods that work line by line.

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
            stamp = _STAMP.match(rest[-1])
            until = f", until {stamp[0]}" if stamp else ""
            shaped += [first, f"[repeated {len(rest):,} more times{until}]"]
    return "\n".join(shaped)


def without_passes(text: str) -> str:
    """Keep all of a test run but the lines that only say that a test began or passed."""
    shaped: list[str] = []
    for passed, run in groupby(text.split("\n"), _is_a_pass):
        lines = list(run)
        if passed and len(lines) >= _LEAST_RUN:
            shaped.append(f"[{len(lines):,} lines of passing tests]")
        else:
            shaped += lines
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


# The method for HTML.

# Not html.parser, which in older Pythons takes quadratic time over tags that never close.
_TAG = re.compile(r"<(?:(!--)|(/?)([a-zA-Z!][a-zA-Z0-9-]*+)([^<>]*+)>)")
_HREF = re.compile(r"""\shref=["']?([^"'\s#][^"'\s]*)""", re.IGNORECASE)
_PAGE_START = re.compile(r"<!doctype html|<html[\s>]", re.IGNORECASE)
_PAGE_END = re.compile(r"</html>", re.IGNORECASE)
_UNREAD = {
    name: re.compile(f"</{name}\\s*>", re.IGNORECASE)
    for name in ("script", "style", "svg", "template", "nav")
} | {"!--": re.compile("-->")}
_PREFIXES = {"li": "- ", "td": "| ", "th": "| "}
_PREFIXES |= {f"h{level}": "#" * level + " " for level in range(1, 7)}
_BLOCKS = re.compile(r"p|div|br|hr|tr|dt|dd|title|pre|section|article|table|ul|ol|li|h[1-6]")


def readable_text(text: str) -> str:
    """A page's words and links. What was printed around it, such as a warning, stays as it is."""
    start = _PAGE_START.search(text)
    if not start:
        return text
    closing = _PAGE_END.search(text, start.end())
    end = closing.end() if closing else len(text)
    return text[: start.start()] + _words(text[start.start() : end]) + text[end:]


def _words(page: str) -> str:
    writer = _PageWriter()
    position = 0
    unread = dict(_UNREAD)
    while tag := _TAG.search(page, position):
        writer.text(page[position : tag.start()])
        name = (tag[1] or tag[3]).lower()
        closes = bool(tag[2])
        position = tag.end()
        if name not in unread or closes or tag[0].endswith("/>"):
            writer.tag(name, closes, tag[4] or "")
        elif end := unread[name].search(page, position):
            position = end.end()
        else:
            del unread[name]  # It never closes, and looking again would take quadratic time.
    writer.text(page[position:])
    return "".join(writer.pieces).strip()


class _PageWriter:
    """Turns a page's text and tags, given in order, into plain text with a little Markdown."""

    def __init__(self) -> None:
        self.pieces = ["\n"]
        self._link = ""
        self._verbatim = False

    def text(self, raw: str) -> None:
        if not self._verbatim:
            raw = re.sub(r"\s+", " ", raw)
            raw = raw.lstrip() if self.pieces[-1][-1].isspace() else raw
        self._add(html.unescape(raw))

    def tag(self, name: str, closes: bool, attributes: str) -> None:
        if _BLOCKS.fullmatch(name) and not self.pieces[-1].endswith("\n"):
            self._add("\n")
        if name == "pre":
            self._verbatim = not closes
        elif name == "a":
            if closes and self._link:
                self._add(f" <{html.unescape(self._link)}>")
            href = _HREF.search(attributes)
            self._link = href[1] if href else ""
        elif not closes:
            self._add(_PREFIXES.get(name, ""))

    def _add(self, piece: str) -> None:
        if piece:
            self.pieces.append(piece)


# Methods for JSON, which keep every value.

_START = re.compile(r"^[\[{](?=\s{0,200}[\[{\"])", re.MULTILINE)
_BARE = re.compile(r"(?!(?:true|false|null|NaN|Infinity)$)[^\W\d][\w./@ -]*(?<! )")
# A failed attempt can cost as much as the whole text.
_MOST_FAILURES = 10
_LEAST_ROWS = 3


class _Number(str):
    """A number as it was written, since a float would round it."""


def tabulate(text: str) -> str:
    """Write each array of like objects as its keys, once, and then a row for each object."""
    return _rewritten(text, _with_tables)


def compact(text: str) -> str:
    return _rewritten(text, _dump)


def _rewritten(text: str, write: Callable[[Any], str | None]) -> str:
    """Rewrite each JSON value that has its lines to itself, and leave what is around it."""
    decoder = json.JSONDecoder(parse_float=_Number, parse_int=_Number, object_pairs_hook=_object)
    pieces = []
    done = 0
    position = 0
    failures = 0
    while failures < _MOST_FAILURES:
        found = _START.search(text, position)
        if not found:
            break
        try:
            value, position = decoder.raw_decode(text, found.start())
        except ValueError:
            failures += 1
            position = found.end()
            continue
        ends_its_line = text[position : position + 1] in ("", "\r", "\n")
        written = write(value) if ends_its_line else None
        if written:
            pieces += [text[done : found.start()], written]
            done = position
    return "".join([*pieces, text[done:]])


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    unique = dict(pairs)
    if len(unique) < len(pairs):
        raise ValueError("A repeated key would be lost.")
    return unique


def _with_tables(value: Any) -> str | None:
    if not isinstance(value, dict):
        return _table(value)
    tables = {key: _table(item) for key, item in value.items()}
    if not any(tables.values()):
        return None
    return "\n".join(f"{_dump(key)}: {tables[key] or _dump(item)}" for key, item in value.items())


def _table(rows: Any) -> str | None:
    if not isinstance(rows, list) or len(rows) < _LEAST_ROWS:
        return None
    if not all(isinstance(row, dict) and row for row in rows):
        return None
    keys = list(dict.fromkeys(key for row in rows for key in row))
    if len(keys) * len(rows) > 2 * sum(map(len, rows)):
        return None  # Over half of the cells would be empty.
    lines = [f"{len(rows)} objects as rows of {','.join(map(_cell, keys))}:"]
    for row in rows:
        lines.append(",".join(_cell(row[key]) if key in row else "" for key in keys))
    return "\n".join(lines)


def _cell(value: Any) -> str:
    return value if type(value) is str and _BARE.fullmatch(value) else _dump(value)


def _dump(value: Any) -> str:
    if isinstance(value, _Number):
        return value
    if isinstance(value, list):
        return f"[{','.join(map(_dump, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_dump(key)}:{_dump(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


# Choosing among them.

_METHODS: dict[str, Callable[[str], str]] = {
    "group": group_by_file,
    "table": tabulate,
    "compact": compact,
    "text": readable_text,
    "headers": without_diff_headers,
    "context": without_diff_context,
    "passes": without_passes,
    "ansi": without_ansi,
    "progress": without_overwritten,
    "dedup": without_repeats,
    "comments": without_comments,
}
# What only pipes into `head` or `sed` is not reading a file.
_READS_A_FILE = re.compile(
    r"read_file|read_text|read_bytes|\bopen\(|git show \S{0,200}:"
    r"|(?<!\|)(?<!\| )\b(?:cat|sed|head|tail|nl|bat|awk)[ '\"]"
)
_FETCHES = re.compile(r"https?://|fetch|curl|wget|urlopen")
_DIFF = re.compile(r"^diff --git ", re.MULTILINE)
_CODE = re.compile(
    r"^[ \t]*(?:def|class|import|from|fn|pub|func|function|const|let|return|#include|package) ",
    re.MULTILINE,
)
_LOG = re.compile(
    r"\x1b\[|\r(?!\n)|\d\d:\d\d:\d\d|\b(?:DEBUG|INFO|WARN|WARNING|ERROR|[Ww]arning)\b"
)


def shorten(
    request: str, text: str, chosen: Mapping[str, Sequence[str]]
) -> tuple[str, str, list[str]]:
    """The family that saved most, the shorter text, and the methods that made it.

    `request` is the call's name and arguments, which tell a file's content from other output.
    """
    used = []
    savings = {"": 0}
    for family in _families(request, text):
        before = len(text)
        for name in chosen[family]:
            try:
                short = _METHODS[name](text)
            except Exception:
                continue  # A method is only an economy, so its failure must cost nothing.
            if short.strip() and len(short) < len(text):
                text = short
                used.append(name)
        savings[family] = before - len(text)
    return max(savings, key=savings.__getitem__), text, used


def _families(request: str, text: str) -> Iterator[str]:
    is_code = len(_CODE.findall(text)) > text.count("\n") // 20
    if _DIFF.search(text):
        yield "diff"
    elif _READS_A_FILE.search(request):
        if is_code:
            yield "source"
    elif _PAGE_START.search(text, 0, 1_000):
        yield "html" if _FETCHES.search(request) else "search"
    elif is_code:
        yield "source"
    else:
        if _LOG.search(text):
            yield "log"
        yield from ("tests", "search", "data")
