"""Reading Git's settings files as Git does, and telling which settings are harmless."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_TOKEN = re.compile(
    r"""
      [ \t\r\n]+
    | [#;][^\n]*
    | \[ (?P<section>[A-Za-z0-9.-]+) (?: [ \t\r]+ "(?P<subsection>(?:\\[^\n]|[^"\\\n])*+)" )? \]
    | (?P<key>[A-Za-z][A-Za-z0-9-]*) [ \t]*
      (?: = (?P<value>(?:"(?:\\[\\"ntb\n]|[^"\\\n])*+"|\\[\\"ntb\n]|[^"\\#;\n])*+) | (?=\n) )
    """,
    re.VERBOSE,
)
_QUOTING = re.compile(r'\\(.)|"', re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "b": "\b", "\n": "", None: ""}

# None of these names a program, or a file that Git would read settings from or write to.
# This and the last pattern are slow to compile, so `re` does that on first use. `lazy_regex` is in
# core, which the programs inside the sandbox cannot import.
_HARMLESS = r"""(?x)
      core\.( repositoryformatversion | filemode | bare | logallrefupdates | ignorecase | symlinks
            | precomposeunicode | autocrlf | eol | safecrlf | quotepath | longpaths | abbrev
            | sparsecheckout(cone)? | untrackedcache | preloadindex | commitgraph | compression
            | whitespace | commentchar | sharedrepository )
    | extensions\.( objectformat | worktreeconfig | partialclone | relativeworktrees )
    | remote\.( pushdefault | .+\.( fetch | push | tagopt | mirror | prune | promisor
                                  | partialclonefilter | (gh|glab)-resolved ) )
    | branch\.( autosetup(merge|rebase) | sort | .+\.(?!mergeoptions)[\w-]+ )
    | submodule\.( active | recurse | .+\.( active | branch | shallow ) )
    | user\.( name | email | signingkey ) | (commit|tag)\.gpgsign | init\.defaultbranch
    | pull\.( rebase | ff ) | push\.( default | autosetupremote | followtags ) | fetch\.prune
    | merge\.( ff | conflictstyle ) | rebase\.( autostash | autosquash | updaterefs )
    | diff\.( renames | algorithm ) | index\.( sparse | version ) | rerere\.( enabled | autoupdate )
    | gc\.( auto | autodetach ) | maintenance\.auto | receive\.denycurrentbranch
    | uploadpack\.allow\w+ | lfs\.( repositoryformatversion | .+\.access ) | (advice|color)\..+
    | commit\.template | blame\.ignorerevsfile | http\.postbuffer | gitflow\.(branch|prefix)\..+
"""
_ADDRESS = re.compile(r"remote\..+\.(push)?url|submodule\..+\.url|branch\..+\.(push)?remote")
# An address such as `ext::command` names a program to connect through.
_NAMES_A_PROGRAM = re.compile(r"\s*(-|[\w+.-]+::)")
_HARMLESS_WITH_VALUE = (
    r"core\.fsmonitor\0false|extensions\.refstorage\0(files|reftable)"
    r"|submodule\..+\.update\0(checkout|rebase|merge|none)"
)


class Setting(NamedTuple):
    name: str
    """As `git config --list` spells it."""
    value: str


def parse_settings(text: str) -> list[Setting] | None:
    """The settings in a file, in order. `None` if Git might read it in any other way."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n") + "\n"
    if "\0" in text:
        return None
    settings = []
    prefix = ""
    position = 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if not token:
            return None
        position = token.end()
        if token["section"]:
            prefix = f"{token['section'].lower()}."
        if token["subsection"] is not None:
            prefix += re.sub(r"\\(.)", r"\1", token["subsection"]) + "."
        if token["key"]:
            written = "true" if token["value"] is None else token["value"]
            value = _QUOTING.sub(_unquote, written.strip(" \t\r"))
            settings.append(Setting(prefix + token["key"].lower(), value))
    return settings


def format_settings(settings: Iterable[Setting]) -> str:
    """The text of a file that has these settings."""
    lines = []
    for name, value in settings:
        section, _, rest = name.partition(".")
        subsection, _, key = rest.rpartition(".")
        lines.append(f"[{section} {_quoted(subsection)}]" if subsection else f"[{section}]")
        lines.append(f"\t{key} = {_quoted(value)}")
    return "".join(f"{line}\n" for line in lines)


def is_harmless(setting: Setting) -> bool:
    """Whether it is known that the setting cannot make Git run a program."""
    if _ADDRESS.fullmatch(setting.name):
        return not _NAMES_A_PROGRAM.match(setting.value)
    if re.fullmatch(_HARMLESS, setting.name):
        return True
    return bool(re.fullmatch(_HARMLESS_WITH_VALUE, f"{setting.name}\0{setting.value}"))


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def _unquote(found: re.Match[str]) -> str:
    return _ESCAPES.get(found[1], found[1])
