"""Where skills come from: a folder, a file, a URL or a Git repository."""

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from generalist.core import ConfigError
from generalist.host.files import NotText, user_text
from generalist.tools._custom.skill_library.tree import (
    MOST_BYTES,
    Tree,
    TreeFile,
    read_content,
    subtree,
    too_large,
)

_WEB = r"(?i)https?://"
_GIT = (
    r"(?i)(git\+(https?|ssh|file)|ssh|git|file)://[^-]|\w[\w.-]*@\w[\w.-]*:[^:-]"
    r"|https?://[^?]*\.git/?$|https://(github\.com|gitlab\.com|codeberg\.org)/[^/]+/[^/?]+/?$"
)
_GITHUB_PAGE = r"(https://github\.com/[^/]+/[^/]+)/(?:tree|blob)/([^/?]+)/?([^?]*)"
# A password that was not escaped may hold a slash, but so may what follows a port.
_LOGIN = r"[^/:@\[]*:(?!\d+/)[^/@]*/[^@]*@|[^/]*@"
_SUFFIX = r"(?i)(\.tar)?\.(git|zip|skill|tar|t?gz|t?bz2|t?xz|md)$"


class SkillSource(NamedTuple):
    """Where to get skills from, as the user named it. `fetch` reads its files into memory."""

    location: str
    """A URL, or an absolute path."""
    ref: str = ""
    path: str = ""
    """The folder in it to take."""

    @classmethod
    def parse(cls, text: str, ref: str = "", path: str = "") -> "SkillSource":
        """Read what the user typed. A path that exists is preferred to any other reading."""
        path = posixpath.normpath(f"/{path}").strip("/")
        local = Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises for an unknown user)
        if text and os.path.lexists(local):
            return cls(str(local.resolve()), ref, path)
        url, _, fragment = text.strip().partition("#")
        if page := re.match(_GITHUB_PAGE, url):
            folder = re.sub(r"(?i)(^|/)skill\.md$", "", unquote(page[3])).strip("/")
            return cls(page[1], ref or unquote(page[2]), path or folder)
        if re.match(_GIT, url):
            return cls(url, ref or fragment, path)
        if re.match(_WEB, url):
            return cls(url, ref, path)
        raise ConfigError(
            f"There is no {cls(text).label!r}. Give a folder, a SKILL.md, a zip or tar archive, "
            "an http(s) URL of one of those files, or a Git URL."
        )

    @property
    def label(self) -> str:
        """The location to show, without the password or token that a URL may hold."""
        plain = re.sub(rf"(?<=://)({_LOGIN})|\?.*", "", self.location)
        return plain if "://" in self.location else self.location

    @property
    def name(self) -> str:
        """A name for what it holds: its last part, or the folder above a SKILL.md."""
        parts = re.split("[/:]", posixpath.join(self.label, self.path).rstrip("/"))
        last = parts[-1]
        if last.lower() in ("skill.md", "posture.md"):
            return unquote(parts[-2]) if len(parts) > 1 else ""
        return unquote(re.sub(_SUFFIX, "", last))

    def fetch(self, environment: Mapping[str, str] | None) -> Tree:
        tree = self._whole(environment)
        part = subtree(tree, self.path) or subtree(unwrapped(tree), self.path)
        if part:
            return part
        raise ConfigError(f"There are no files in {posixpath.join(self.label, self.path)}.")

    def _whole(self, environment: Mapping[str, str] | None) -> Tree:
        local = Path(self.location)
        is_bare = local.suffix == ".git" and os.path.lexists(local / "HEAD")
        if self.ref or is_bare or re.match(_GIT, self.location):
            from generalist.tools._custom.skill_library.git import export

            url = self.location.removeprefix("git+")
            return self._open(export(url, self.ref, self.label, environment))
        if re.match(_WEB, self.location):
            from generalist.tools._custom.skill_library.download import download

            return self._open(download(self.location, self.label))
        if local.is_dir():
            return read_content(local)
        if not local.is_file():
            raise ConfigError(f"There is no file or folder {local}.")
        if local.stat().st_size > MOST_BYTES:
            raise too_large()
        return self._open(local.read_bytes())

    def _open(self, data: bytes) -> Tree:
        """The files of an archive, or a tree of one Markdown file."""
        from generalist.tools._custom.skill_library.archives import unpack

        tree = unpack(data, self.label)
        if tree is not None:
            return tree
        if not _may_be_markdown(data):
            raise ConfigError(
                f"{self.label} is not a SKILL.md, a zip or a tar archive. "
                "Give the raw file, or put git+ before the URL of a repository."
            )
        name = "POSTURE.md" if self.label.lower().endswith("posture.md") else "SKILL.md"
        return {name: TreeFile(data)}


def _may_be_markdown(data: bytes) -> bool:
    """Whether it is text, and not the web page that a wrong address often leads to."""
    try:
        return not re.match(r"(?i)\s*<(!doctype|html|head|body)", user_text(data))
    except NotText:
        return False


def unwrapped(tree: Tree) -> Tree:
    """The tree without the one folder that release archives put everything in, if it has one."""
    tops = {path.partition("/")[0] for path in tree}
    if len(tops) != 1:
        return tree
    return subtree(tree, tops.pop()) or tree
