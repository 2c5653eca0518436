"""Files that are dropped on a terminal, which pastes their paths in a quoting of its own."""

import os
import re
import shlex
from pathlib import Path
from urllib.parse import unquote, urlsplit

from generalist.core._internal import as_mention, lazy_regex, look_alike_paths
from generalist.render._draft import mark_pasted
from generalist.render._keys import ATTACHED_SUFFIX

_LONGEST_DROP = 20_000
_WINDOWS_PATH = lazy_regex(r"[A-Za-z]:[\\/]|\\\\wsl")
_WINDOWS_WORD = lazy_regex(r""""([^"]+)"|'([^']+)'|([^ \t]+)""")
_DRIVE = lazy_regex(r"/?([A-Za-z]):[\\/]")
_WSL_SHARE = lazy_regex(r"(?i)[\\/]{2}wsl(?:\$|\.localhost)[\\/][^\\/]+")


def text_to_paste(text: str, before: str, cwd: Path) -> str:
    """What a paste adds to a draft that has `before` in front of the caret.

    If the whole paste is paths of files, each image or PDF among them becomes an `@` mention.
    """
    is_command = before.lstrip().startswith("!") or re.match(r"\s*/[\w:-]+\s", before)
    is_in_quotes = before.endswith(("`", '"', "'"))
    mentions = "" if is_command or is_in_quotes else dropped_mentions(text, cwd)
    return mark_pasted(placed_after(before, mentions) if mentions else text)


def placed_after(before: str, mentions: str) -> str:
    """The mentions, with the spaces that keep them apart from the rest of the draft."""
    if before.endswith("@"):
        return f"{mentions.removeprefix('@')} "
    return f" {mentions} " if before[-1:].strip() else f"{mentions} "


def dropped_mentions(text: str, cwd: Path) -> str:
    """Mentions for the files that `text` lists. It is empty if the text holds anything else."""
    if len(text) > _LONGEST_DROP or not re.search(ATTACHED_SUFFIX, text):
        return ""
    paths = []
    for line in filter(None, map(str.strip, text.split("\n"))):
        found = _files_in(line, cwd)
        if not found:
            return ""
        paths += found
    attached = [path for path in paths if re.search(rf"{ATTACHED_SUFFIX}\Z", path)]
    if not attached:
        return ""
    return " ".join(as_mention(path) if path in attached else shlex.quote(path) for path in paths)


def _files_in(line: str, cwd: Path) -> list[str]:
    for words in _splittings(line):
        files = []
        for word in words:
            file = _file(word, cwd)
            if not file:
                break
            files.append(file)
        else:
            return files
    return []


def _splittings(line: str) -> list[list[str]]:
    """The ways to read a line: as one bare path, as quoted words, and as several bare paths."""
    if _WINDOWS_PATH.match(line.lstrip("\"'")):  # Its backslashes escape nothing.
        words = ["".join(groups) for groups in _WINDOWS_WORD.findall(line)]
    else:
        try:
            words = shlex.split(line)
        except ValueError:
            words = [line]
    return [[line], words, re.split(r" +(?=/)", line)]


def _file(word: str, cwd: Path) -> str:
    """The path that a word stands for, if there is such a file."""
    name = _local_name(word)
    if "/" not in name:  # A bare name is more often talked about than dropped.
        return ""
    path = Path(cwd, os.path.expanduser(name))  # noqa: PTH111 (that of `Path` may raise)
    if os.path.exists(path):  # noqa: PTH110 (the same)
        return name
    # A terminal may compose accents, or turn the narrow space in a screenshot's name into another.
    alike = look_alike_paths(path.absolute(), most_names=10_000)
    return str(alike[0]) if len(alike) == 1 else ""


def _local_name(word: str) -> str:
    """A `file:` URL as a path, and a Windows path as WSL sees it."""
    if word.lower().startswith("file:"):
        try:
            url = urlsplit(word.replace("#", "%23").replace("?", "%3F"))
        except ValueError:
            return ""
        is_here = url.netloc.lower() in ("", "localhost", os.uname().nodename.lower())
        host = "" if is_here else f"//{url.netloc}"
        word = host + unquote(url.path, errors="surrogateescape")
    if drive := _DRIVE.match(word):
        return f"/mnt/{drive[1].lower()}/" + word[drive.end() :].replace("\\", "/")
    if share := _WSL_SHARE.match(word):
        return word[share.end() :].replace("\\", "/")
    return word
