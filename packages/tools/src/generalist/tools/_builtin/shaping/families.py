"""Telling what shape a result has, and applying that family's methods."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from generalist.tools._builtin.shaping import lines, pages, tables

_METHODS: dict[str, Callable[[str], str]] = {
    "group": lines.group_by_file,
    "table": tables.tabulate,
    "compact": tables.compact,
    "text": pages.readable_text,
    "headers": lines.without_diff_headers,
    "context": lines.without_diff_context,
    "passes": lines.without_passes,
    "ansi": lines.without_ansi,
    "progress": lines.without_overwritten,
    "dedup": lines.without_repeats,
    "comments": lines.without_comments,
}
# What only pipes into `head` or `sed` is not reading a file.
_READS_A_FILE = re.compile(
    r"read_file|read_text|read_bytes|\bopen\(|git show \S{0,200}:"
    r"|(?<!\|)(?<!\| )\b(?:cat|sed|head|tail|nl|bat|awk)[ '\"]"
)
_FETCHES = re.compile(r"https?://|fetch|curl|wget|urlopen")
_PAGE = re.compile(r"<!doctype html|<html[\s>]", re.IGNORECASE)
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
        yield from ["source"] * is_code
    elif _PAGE.search(text, 0, 1_000):
        yield from ["html"] if _FETCHES.search(request) else ["search"]
    elif is_code:
        yield "source"
    else:
        yield from ["log"] * bool(_LOG.search(text))
        yield from ("tests", "search", "data")
