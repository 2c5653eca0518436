"""Which files a command or a script plainly reads or changes, as far as its text shows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from generalist.core import ToolCall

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
_PATH_WORD = re.compile(r"[\w.~/@+-]{1,300}")
_MOST_CHARACTERS = 100_000
_SHELL_TARGET = (
    r"""(?:>\|?|\btee(?: -\w+)*\s)[ \t]*(?:"([^"\n]{1,300})"|'([^'\n]{1,300})'|([\w.~/@+-]+))"""
)
_PYTHON_TARGET = (
    r"""\bopen\(\s*["']([^"'\n]{1,300})["']\s*,\s*(?:mode\s*=\s*)?["'][wa]"""
    r"""|\bPath\(\s*["']([^"'\n]{1,300})["']\s*\)\.write_(?:text|bytes)\("""
)
# The text that an edit looks for is not written, but one with a mask in it can never be found.
_TEXTS = ("content", "old", "new", "diff", "command", "code")


@dataclass(frozen=True, slots=True)
class FileUse:
    """Running or mentioning a file is not changing it: the user may save it meanwhile."""

    changes: Callable[[str], bool]
    """Whether it sets out to change the file at this absolute path."""
    reads: list[Path]


def files_used_by_command(command: str, cwd: Path) -> FileUse:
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


def files_used_by_script(code: str, cwd: Path) -> FileUse:
    """What it does in plain Python. Its calls to tools are judged one by one."""
    plain = _TOOL_CALL.sub("", code)
    strings = _matches(_STRING, plain) if _PYTHON_WRITES.search(plain) else []
    # A star in a script's string is more often a regular expression than a glob.
    targets = [string for string in strings if "*" not in string]
    return _intent(code, cwd, targets, _matches(_PYTHON_READS, plain))


def _intent(text: str, cwd: Path, targets: list[str], viewed: list[str]) -> FileUse:
    names = {PurePath(target).name for target in targets}
    patterns = [name for name in names if "*" in name and len(name) <= _LONGEST_PATTERN]

    def changes(path: str) -> bool:
        name = path.rpartition("/")[2]
        return name in names or any(fnmatchcase(name, pattern) for pattern in patterns)

    return FileUse(changes, [] if _CHANGES_FOLDER.search(text) else [cwd / name for name in viewed])


def _words(text: str) -> list[str]:
    return _matches(_WORD, text)


def _matches(pattern: re.Pattern[str], text: str) -> list[str]:
    return ["".join(groups) for groups in pattern.findall(text)]


def text_of(call: ToolCall) -> str:
    return "\n".join(value for value in call.arguments.values() if isinstance(value, str))


def written_text(call: ToolCall) -> str:
    values = (call.arguments.get(name) for name in _TEXTS)
    return "\n".join(value for value in values if isinstance(value, str))


def possible_paths(text: str) -> list[str]:
    words = _PATH_WORD.findall(text, 0, _MOST_CHARACTERS)
    return list(dict.fromkeys(word.lstrip("@").rstrip(".") for word in words))


def plain_targets(call: ToolCall) -> Iterator[str]:
    """The files that a call plainly writes. Those that it works out as it runs are not known."""
    arguments = call.arguments
    if isinstance(path := arguments.get("path"), str):
        yield path
    if isinstance(command := arguments.get("command"), str) and not _moves(command):
        folder = arguments.get("cwd", ".")
        for groups in re.findall(_SHELL_TARGET, command):
            name = "".join(groups)
            yield name if name.startswith(("/", "~")) else f"{folder}/{name}"
    if isinstance(code := arguments.get("code"), str) and not _moves(code):
        yield from map("".join, re.findall(_PYTHON_TARGET, code))


def _moves(program: str) -> bool:
    """After a change of folder, a name may mean another file than it seems to."""
    return bool(re.search(r"\b(cd|pushd|chdir)\b", program))
