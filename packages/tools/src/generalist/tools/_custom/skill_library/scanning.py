"""Looking through files for what is unsafe to hand to an agent."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from generalist.core import PermissionDenied
from generalist.core._internal import decode, one_line, reveal
from generalist.tools._custom.skill_library.patterns import CAUTION, ONLY_MENTIONED, SERIOUS
from generalist.tools._custom.skill_library.tree import File, Tree, destination

_MOST_OF_A_KIND = 10
_PROGRAMS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ\x90", b"\0asm")
_ARCHIVES = (b"PK\3\4", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")


class Finding(NamedTuple):
    file: str
    line: int
    is_serious: bool
    problem: str
    excerpt: str = ""

    def __str__(self) -> str:
        severity = "serious" if self.is_serious else "caution"
        text = f"{reveal(self.file)}:{self.line}: {severity}: {self.problem}"
        return f"{text}: {self.excerpt}" if self.excerpt else text


def scan(tree: Tree) -> list[Finding]:
    return sorted({finding for path, file in tree.items() for finding in _in_file(path, file)})


def vet(findings: Iterable[Finding], say: Callable[[str], None], *, allow_unsafe: bool) -> None:
    """Show the findings, and stop at serious ones."""
    serious = 0
    for finding in findings:
        say(str(finding))
        serious += finding.is_serious
    if serious and not allow_unsafe:
        raise PermissionDenied(
            f"Nothing was installed, because of {serious} serious finding{'s' * (serious > 1)}. "
            "If you have read those lines and trust them, add --allow-unsafe."
        )


def _in_file(path: str, file: File) -> Iterator[Finding]:
    if file.is_link:
        target = destination(path, file)
        leaves = target.startswith("/") or target.split("/")[0] == ".."
        problem = "links outside the source" if leaves else "links to no file of the source"
        yield Finding(path, 1, leaves, problem, _excerpt(file.data.decode(errors="replace")))
    elif (text := decode(file.data)) is not None:
        yield from _in_text(path, text, SERIOUS | CAUTION)
    elif file.data.startswith(_PROGRAMS) or path.endswith(".pyc"):
        yield Finding(path, 1, True, "is a compiled program, which cannot be checked")
    elif file.data.startswith(_ARCHIVES):
        yield Finding(path, 1, False, "is an archive, whose content was not checked")
    else:  # a shell runs a script with a stray NUL in it
        legible = re.findall(rb"[\t -~]{6,}|\n", file.data.replace(b"\0", b""))
        yield from _in_text(path, b" ".join(legible).decode(), SERIOUS)


def _in_text(path: str, text: str, patterns: dict[str, str]) -> Iterator[Finding]:
    # Continued lines are read as one, with every character staying in its place.
    joined = text.replace("\\\r\n", "   ").replace("\\\n", "  ")
    is_prose = path.lower().endswith(".md")
    for problem, pattern in patterns.items():
        room = {True: _MOST_OF_A_KIND, False: _MOST_OF_A_KIND}
        for match in re.finditer(pattern, joined, re.IGNORECASE | re.MULTILINE):
            is_serious = problem in SERIOUS and not (is_prose and _is_only_mentioned(match))
            room[is_serious] -= 1
            if room[is_serious] >= 0:
                line = text.count("\n", 0, match.start()) + 1
                rest = joined[match.start() : match.start() + 200].partition("\n")[0]
                yield Finding(path, line, is_serious, problem, _excerpt(rest))


def _is_only_mentioned(match: re.Match[str]) -> bool:
    before = match.string[max(match.start() - 40, 0) : match.start()].rpartition("\n")[2]
    return match[0].isascii() and bool(re.search(ONLY_MENTIONED, before, re.IGNORECASE))


def _excerpt(text: str) -> str:
    return one_line(reveal(text), 100)
