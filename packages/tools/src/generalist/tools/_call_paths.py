"""Which files a call names, as far as the text of its arguments shows.

Nothing is run, so every answer is an estimate. Callers need estimates that err in different ways:

- `files_used_by_command` and `files_used_by_script` say whether a change to a file was the call's
  own doing. They compare bare names, and know editors and formatters as well as redirections.
- `plain_targets` gives whole paths, and only those that are certain, since a call may be refused
  because of them.
- `names_at_risk` gives what may be overwritten or deleted, as it is written. It errs towards more.
- `possible_paths` gives every word that could be a path.
"""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path, PurePath

from generalist.core import ToolCall
from generalist.core._internal import lazy_regex, record

_SIMPLE_COMMAND = lazy_regex(r"""(?:'[^'\n]*'|"[^"\n]*"|[^;|&\n])+""")
_WORD = lazy_regex(r"""'([^']*)'|"([^"]*)"|([^\s'"<>()]+)""")
_REDIRECTION = lazy_regex(r""">+\|?\s*('[^']*'|"[^"]*"|[^\s;|&)]+)""")
_EDITOR = lazy_regex(
    r"\s*(?:(?:sed|perl)\b.*\s(?:-\w*i|--in-place)"
    r"|(?:tee|mv|cp|patch|truncate|dos2unix|unix2dos|git\s+(?:checkout|restore|mv))\s)"
)
_FORMATTER = lazy_regex(
    r"\s*(?:(?:uv run|uvx|npx|poetry run|python3? -m)\s+)?(?:[\w./-]*/)?"
    r"(?:black|isort|rustfmt|pre-commit\s+run"
    r"|(?:ruff|cargo|go|deno|terraform|dart|dotnet|mix|zig|make|just|(?:p?npm|yarn|bun)(?:\s+run)?)"
    r"\s+(?:format|fmt|lint:fix)"
    r"|(?:ruff|eslint|prettier|gofmt|clang-format)\b.*\s(?:--fix|--write|-w|-i))(?:\s|$)"
    r"(?!.*--(?:check|diff))"
)
_REMOVER = lazy_regex(r"\s*(?:rm|unlink|shred|git\s+rm)\s")
_CLEANER = lazy_regex(r"\s*git\s+clean\b")
_FINDER = lazy_regex(r"\s*find\s.*\s(?:-delete|-exec\s+rm)\b")
_PYTHON_REMOVES = lazy_regex(r"\b(?:os\.remove|unlink|rmtree)\(")
_MOST_NAMES = 50
_VIEWER = lazy_regex(r"\s*(?:cat|nl)\s")
_PIPE = lazy_regex(r"\|(?!\|)")
_CHANGES_FOLDER = lazy_regex(r"\b(?:cd|pushd|chdir)\b")
_TOOL_CALL = lazy_regex(r"""\b(?:read|write|edit|patch)_file\(\s*(?:path=)?(['"]).*?\1""")
_TOOL_TARGET = lazy_regex(
    r"""\b(?:write|edit|patch)_file\(\s*(?:path=)?(?:'([^'\n]+)'|"([^"\n]+)")"""
)
_PYTHON_WRITES = lazy_regex(
    r"""\.write_(?:text|bytes)\(|\bopen\([^\n]*?['"](?:[wax][bt]?\+?|r[bt]?\+b?)['"]"""
    r"|\bshutil\.(?:copy\w*|move)\(|\bos\.(?:replace|rename)\(|\.to_(?:csv|json)\("
)
_PYTHON_READS = lazy_regex(
    r"""\bopen\(\s*['"]([^'"\n]+)['"]\s*(?:\)|,\s*(?:(?:mode=)?['"]r[bt]?['"]|encoding))"""
    r"""|\bPath\(\s*['"]([^'"\n]+)['"]\s*\)\.read_(?:text|bytes)\("""
)
_PATH_VARIABLE = lazy_regex(r"""\b(\w{1,50}) ?= ?(?:(?:pathlib\.)?Path\()?(['"][^'"\n]+['"])""")
_READ_OF_VARIABLE = lazy_regex(
    r"""\bopen\((\w+)(?:\)|, ?(?:['"]r[bt]?['"]|encoding))|\b(\w+)\)?\.read_(?:text|bytes)\("""
)
_GLOB = lazy_regex(r"""glob\(\s*['"]([^'"\n]*\*[^'"\n]*\.\w+)['"]""")
_STRING = lazy_regex(r"""'([^'\n]*)'|"([^"\n]*)\"""")
_LONGEST_PATTERN = 100
_PATH_WORD = lazy_regex(r"[\w.~/@+-]{1,300}")
_LONGEST_PATH = 300
_MOST_CHARACTERS = 100_000
# These two are seldom needed, so they are not compiled at start-up.
_SHELL_TARGET = (
    r"""(?:>\|?|\btee(?: -\w+)*\s)[ \t]*(?:"([^"\n]{1,300})"|'([^'\n]{1,300})'|([\w.~/@+-]+))"""
)
_PYTHON_TARGET = (
    r"""\bopen\(\s*["']([^"'\n]{1,300})["']\s*,\s*(?:mode\s*=\s*)?["'][wa]"""
    r"""|\bPath\(\s*["']([^"'\n]{1,300})["']\s*\)\.write_(?:text|bytes)\("""
)
# The text that an edit looks for is not written, but one with a mask in it can never be found.
_TEXTS = ("content", "old", "new", "diff", "command", "code")


@record
class FileUse:
    """The files that a command or script plainly changes or reads.

    Running or mentioning a file does not count as changing it, because the user may have saved that
    file while the call ran.
    """

    changes: Callable[[str], bool]
    """Whether it sets out to change the file at this absolute path."""
    reads: list[Path]
    """The files whose whole content it reads."""


def files_used_by_command(command: str, cwd: Path) -> FileUse:
    """What a shell command does through redirections, editors, formatters and `cat`."""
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
        elif _VIEWER.match(part) and ">" not in part.replace("2>", "") and not is_piped:
            viewed += _words(part)[1:]
    return _file_use(command, cwd, targets, viewed)


def files_used_by_script(code: str, cwd: Path) -> FileUse:
    """What a script does in plain Python. Its calls to tools are judged one by one."""
    plain = _TOOL_CALL.sub("", code)
    targets = []
    if _PYTHON_WRITES.search(plain):
        # Outside a call to `glob`, a star is more often part of a regular expression.
        targets = [string for string in _matches(_STRING, plain) if "*" not in string]
        targets += _GLOB.findall(plain)
    viewed = _matches(_PYTHON_READS, plain)
    if variables := _matches(_READ_OF_VARIABLE, plain):
        viewed += (text[1:-1] for name, text in _PATH_VARIABLE.findall(plain) if name in variables)
    return _file_use(code, cwd, targets, viewed)


def names_at_risk(call: ToolCall) -> list[str]:
    """The files, folders and patterns that a command or script may overwrite or delete."""
    names: list[str] = []
    command = call.arguments.get("command")
    if isinstance(command, str):
        names += _names_at_risk_in_command(command[:_MOST_CHARACTERS])
    code = call.arguments.get("code")
    if isinstance(code, str) and (_PYTHON_WRITES.search(code) or _PYTHON_REMOVES.search(code)):
        strings = _matches(_STRING, _TOOL_CALL.sub("", code[:_MOST_CHARACTERS]))
        # In a script, a lone dot, slash or star is seldom meant as a path.
        names += (string for string in strings if string.strip("./*"))
    paths = (name for name in dict.fromkeys(names) if name and len(name) <= _LONGEST_PATH)
    return [name for name in paths if not name.startswith(("-", "/dev/"))][:_MOST_NAMES]


def _names_at_risk_in_command(command: str) -> Iterator[str]:
    yield from _words(" ".join(_REDIRECTION.findall(command)))
    for part in _SIMPLE_COMMAND.findall(command):
        if _CLEANER.match(part):
            yield "."
        elif _REMOVER.match(part):
            yield from _words(part)[1:]
        elif _FINDER.match(part):
            words = _words(part)
            patterns = [word for option, word in pairwise(words) if option == "-name"]
            yield from patterns or words[1:2]
        elif _EDITOR.match(part):
            program, *words = _words(part)
            if program in ("cp", "mv") and len(words) > 1:
                # The last word may be a folder, in which only the names of the others are at risk.
                *sources, target = words
                yield from (f"{target}/{PurePath(source).name}" for source in sources)
                words = [target] if PurePath(target).name and not target.endswith("/") else []
            yield from words


def text_of(call: ToolCall) -> str:
    """All of a call's string arguments."""
    return "\n".join(value for value in call.arguments.values() if isinstance(value, str))


def written_text(call: ToolCall) -> str:
    """The arguments whose text may end up in a file."""
    values = (call.arguments.get(name) for name in _TEXTS)
    return "\n".join(value for value in values if isinstance(value, str))


def file_tool_targets(call: ToolCall) -> list[str]:
    """The file that a file tool is to change, or those that a script spells out for such tools."""
    if call.name in ("write_file", "edit_file", "patch_file"):
        return [str(call.arguments.get("path", ""))]
    code = call.arguments.get("code")
    return _matches(_TOOL_TARGET, code) if isinstance(code, str) else []


def possible_paths(text: str) -> list[str]:
    """Each word that could be a path, once."""
    words = _PATH_WORD.findall(text, 0, _MOST_CHARACTERS)
    return list(dict.fromkeys(word.lstrip("@").rstrip(".") for word in words))


def plain_targets(call: ToolCall) -> Iterator[str]:
    """The files that a call plainly writes. Those that it works out as it runs are not known."""
    path = call.arguments.get("path")
    if isinstance(path, str):
        yield path
    command = call.arguments.get("command")
    if isinstance(command, str) and not _changes_folder(command):
        folder = call.arguments.get("cwd", ".")
        for name in _matches(re.compile(_SHELL_TARGET), command):
            yield name if name.startswith(("/", "~")) else f"{folder}/{name}"
    code = call.arguments.get("code")
    if isinstance(code, str) and not _changes_folder(code):
        yield from _matches(re.compile(_PYTHON_TARGET), code)


def _file_use(text: str, cwd: Path, targets: list[str], viewed: list[str]) -> FileUse:
    names = {PurePath(target).name for target in targets}
    patterns = [name for name in names if "*" in name and len(name) <= _LONGEST_PATTERN]

    def changes(path: str) -> bool:
        name = path.rpartition("/")[2]
        return name in names or any(fnmatchcase(name, pattern) for pattern in patterns)

    if _changes_folder(text):
        return FileUse(changes, reads=[])
    return FileUse(changes, reads=[cwd / name for name in viewed])


def _words(text: str) -> list[str]:
    return _matches(_WORD, text)


def _matches(pattern: re.Pattern[str], text: str) -> list[str]:
    """The text of each match, for a pattern whose groups are alternatives."""
    return ["".join(groups) for groups in pattern.findall(text)]


def _changes_folder(program: str) -> bool:
    """After a change of folder, a name may mean another file than it seems to."""
    return bool(_CHANGES_FOLDER.search(program))
