"""Which files a command or a script plainly reads or changes, as far as its text shows."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

_SIMPLE_COMMAND = re.compile(r"""(?:'[^'\n]*'|"[^"\n]*"|[^;|&\n])+""")
_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s'"<>()]+)""")
_REDIRECTION = re.compile(r""">+\|?\s*('[^']*'|"[^"]*"|[^\s;|&)]+)""")
_EDITOR = re.compile(
    r"\s*(?:(?:sed|perl)\b.*\s(?:-\w*i|--in-place)"
    r"|(?:tee|mv|cp|patch|truncate|dos2unix|unix2dos|git\s+(?:checkout|restore|mv))\s)"
)
_FORMATTER = re.compile(
    r"\s*(?:(?:uv run|uvx|npx|poetry run|python3? -m)\s+)?"
    r"(?:black|isort|rustfmt|(?:ruff|cargo|go|deno|terraform)\s+(?:format|fmt)"
    r"|(?:ruff|eslint|prettier|gofmt|clang-format)\b.*\s(?:--fix|--write|-w|-i))(?:\s|$)"
    r"(?!.*--(?:check|diff))"
)
_VIEWER = re.compile(r"\s*(?:cat|nl)\s")
_PIPE = re.compile(r"\|(?!\|)")
_CHANGES_FOLDER = re.compile(r"\b(?:cd|pushd|chdir)\b")
_TOOL_CALL = re.compile(r"""\b(?:read|write|edit|patch)_file\(\s*(?:path=)?(['"]).*?\1""")
_PYTHON_WRITES = re.compile(
    r"""\.write_(?:text|bytes)\(|\bopen\([^\n]*?['"](?:[wax][bt]?\+?|r[bt]?\+b?)['"]"""
    r"|\bshutil\.(?:copy\w*|move)\(|\bos\.(?:replace|rename)\(|\.to_(?:csv|json)\("
)
_PYTHON_READS = re.compile(
    r"""\bopen\(\s*['"]([^'"\n]+)['"]\s*(?:\)|,\s*(?:['"]r[bt]?['"]|encoding))"""
    r"""|\bPath\(\s*['"]([^'"\n]+)['"]\s*\)\.read_(?:text|bytes)\("""
)
_STRING = re.compile(r"""'([^'\n]*)'|"([^"\n]*)\"""")
_LONGEST_PATTERN = 100


@dataclass(frozen=True, slots=True)
class Intent:
    """Running or mentioning a file is not changing it: the user may save it meanwhile."""

    changes: Callable[[str], bool]
    """Whether it sets out to change the file at this absolute path."""
    reads: list[Path]


def of_command(command: str, cwd: Path) -> Intent:
    targets = _words(" ".join(_REDIRECTION.findall(command)))
    viewed: list[str] = []
    for match in _SIMPLE_COMMAND.finditer(command):
        part = match[0]
        is_piped = _PIPE.match(command, match.end())
        if formatter := _FORMATTER.match(part):
            named = [word for word in _words(part[formatter.end() :]) if PurePath(word).suffix]
            targets += named or ["*"]
        elif _EDITOR.match(part):
            words = _words(part)
            targets += words[-1:] if words[0] == "cp" else words[1:]
        elif _VIEWER.match(part) and ">" not in part and not is_piped:
            viewed += _words(part)[1:]
    return _intent(command, cwd, targets, viewed)


def of_script(code: str, cwd: Path) -> Intent:
    """What it does in plain Python. Its calls to tools are judged one by one."""
    plain = _TOOL_CALL.sub("", code)
    strings = _matches(_STRING, plain) if _PYTHON_WRITES.search(plain) else []
    # A star in a script's string is more often a regular expression than a glob.
    targets = [string for string in strings if "*" not in string]
    return _intent(code, cwd, targets, _matches(_PYTHON_READS, plain))


def _intent(text: str, cwd: Path, targets: list[str], viewed: list[str]) -> Intent:
    names = {PurePath(target).name for target in targets}
    patterns = [name for name in names if "*" in name and len(name) <= _LONGEST_PATTERN]

    def changes(path: str) -> bool:
        name = path.rpartition("/")[2]
        return name in names or any(fnmatchcase(name, pattern) for pattern in patterns)

    return Intent(changes, [] if _CHANGES_FOLDER.search(text) else [cwd / name for name in viewed])


def _words(text: str) -> list[str]:
    return _matches(_WORD, text)


def _matches(pattern: re.Pattern[str], text: str) -> list[str]:
    return ["".join(groups) for groups in pattern.findall(text)]
