"""The files that a script or a command may load in turn, going by the names in its text."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_MOST_BYTES = 1_000_000
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_TASK_FILES = {
    "make": _MAKEFILES,
    "gmake": _MAKEFILES,
    "just": ("justfile", "Justfile", ".justfile"),
    "nox": ("noxfile.py",),
    "tox": ("tox.ini", "tox.toml"),
    "rake": ("Rakefile",),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "pre-commit": (".pre-commit-config.yaml",),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)),
}
_MAKE_GOALS = re.compile(r"\bg?make\s([^;&|\n]*)")
_MAKE_RULE = re.compile(r"^([\w/-][\w./ -]*):(?!:?=).*(?:\n+\t.*)*", re.MULTILINE)
_SUFFIXES = ("", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".rb", "/index.js", "/index.ts")
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*import[ \t]+([\w., \t]+)", re.MULTILINE)
_FROM_IMPORT = re.compile(r"\bfrom[ \t]+([\w.]+)[ \t]+import[ \t]*(\([^)]*|.*)")
_REQUIRE = re.compile(r"""\b(?:from|import|require(?:_relative|_once)?)[\s(]*["']([^"'\n]+)""")
_MODULE = re.compile(r"""python[\d.]*\b[^\n]{0,40}?\s-m\s+([\w.]+)""")
_COMMENT = re.compile(r"^\s*(#|//).*", re.MULTILINE)
# A folder that is computed, such as `$(dirname "$0")/`, is most often the script's own.
_COMPUTED_FOLDER = re.compile(r"""(\$\([^()\n]*\)|\$\{[^{}\n]*\}|\$\w+)["']?/""")
_WORD = re.compile(r"[\w./+-]+")
_RUNS_NEXT_WORD = re.compile(
    r"source|-?include|exec|run|python[\d.]*|node|tsx|ruby|perl|php|lua|(ba|da|fi|k|z)?sh"
)
_PROGRAM_PATH = re.compile(r".*/[\w+-]+(\.(py|[cm]?[jt]s|rb|pl|php|lua))?")


def loaded_by_command(line: str, folders: Sequence[Path]) -> Iterator[Path]:
    """The files that a shell's line may run, if it starts in one of `folders`."""
    for name in _names_in_commands(line):
        yield from (folder / name for folder in folders)


def loaded_by_file(path: Path, folders: Sequence[Path], line: str) -> Iterator[Path]:
    """Those that the file may import or run. `line` is the command that led to it."""
    try:
        with path.open("rb") as file:
            text = file.read(_MOST_BYTES).decode(errors="replace")
    except OSError:
        return
    if "\0" in text:
        return
    if path.name == "package.json":
        text = _package_scripts(text, line)
    elif path.name in _MAKEFILES:
        text = _make_rules(text, line)
    for name in _names_in_script(text):
        yield from (folder / name for folder in dict.fromkeys([path.parent, *folders]))


@lru_cache(maxsize=256)
def _names_in_script(text: str) -> tuple[str, ...]:
    text = _COMMENT.sub("", text)
    names = list(_names_in_commands(text))
    for name in _REQUIRE.findall(text):
        names += (name + suffix for suffix in _SUFFIXES)
        names.append(re.sub(r"\.js$", ".ts", name))  # TypeScript imports what it will emit.
    return tuple(dict.fromkeys(names))


def _names_in_commands(text: str) -> Iterator[str]:
    """A file that is only an argument, as to a formatter, is data and may change freely."""
    for module in _python_modules(text):
        yield from _files_of_module(module)
    for command in re.split(r"[\n;&|(]", _COMPUTED_FOLDER.sub("./", text)):
        is_run = False
        for position, word in enumerate(_WORD.findall(command)):
            yield from _TASK_FILES.get(word, ())
            is_program = position == 0 and _PROGRAM_PATH.fullmatch(word)
            if is_run or is_program or word.endswith((".sh", ".bash")):
                yield word
            if position == 0 and word == ".":
                is_run = True
            elif not word.startswith("-") or word == "-include":
                is_run = bool(_RUNS_NEXT_WORD.fullmatch(word.rpartition("/")[2]))


def _python_modules(text: str) -> Iterator[str]:
    for module in _MODULE.findall(text):
        yield f"{module}.__main__"
    for listed in _IMPORT.findall(text.replace('"', ";").replace("'", ";")):
        yield from (each.split()[0] for each in listed.split(",") if each.strip())
    for package, listed in _FROM_IMPORT.findall(text):
        yield package
        yield from (f"{package.removesuffix('.')}.{name}" for name in re.findall(r"\w+", listed))


def _files_of_module(module: str) -> Iterator[str]:
    """Importing a module also runs each package that it is in."""
    name = module.lstrip(".")
    dots = len(module) - len(name)
    for top in ["../" * (dots - 1)] if dots else ["", "src/"]:
        path = top
        for part in filter(None, name.split(".")):
            yield f"{path}{part}.py"
            path += f"{part}/"
            yield f"{path}__init__.py"


def _package_scripts(text: str, line: str) -> str:
    """Those commands of a package.json that `line` leads to. The others may run the whole app."""
    scripts = {}
    with suppress(ValueError, RecursionError, KeyError, TypeError):
        scripts = dict(json.loads(text)["scripts"])
    commands = [line]
    for command in commands:  # The list grows as one script names another.
        for word in re.findall(r"[\w:.-]+", command):
            names = (word, f"pre{word}", f"post{word}")
            commands += [str(scripts.pop(name)) for name in names if name in scripts]
    return "\n".join(commands[1:])


def _make_rules(text: str, line: str) -> str:
    """A Makefile without the rules that `line` does not lead to, which may run the whole app."""
    rules = {rule[0]: set(rule[1].split()) for rule in _MAKE_RULE.finditer(text)}
    targets = set().union(*rules.values())
    goals = [set(_WORD.findall(words)) for words in _MAKE_GOALS.findall(f"{line} ")]
    if not goals or any(targets.isdisjoint(each) for each in goals):
        return text  # There is no telling which rules it runs.
    parts = [re.sub(r"(?m)^\.PHONY.*", "", _MAKE_RULE.sub("", text)), line]
    for part in parts:  # The list grows as one rule names another.
        words = set(_WORD.findall(part))
        for rule in [rule for rule, names in rules.items() if names & words]:
            del rules[rule]
            parts.append(rule)
    return "\n".join(parts)
