"""The sections of the configuration that the tools read.

They are apart from the tools, so that reading the settings imports none."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from generalist.core._internal import After, Before, NonNegativeInt, PositiveInt, Settings, setting

_HOST_PATTERN = r"(\*\.)?[\w-]+(\.[\w-]+)*\.?(:\d+|/\d+)?|\[[\w:.%]+\](:\d+)?|[\da-fA-F:.]+(/\d+)?"


def _are_hosts(hosts: list[str]) -> list[str]:
    for text in hosts:
        if not re.fullmatch(_HOST_PATTERN, text.strip()):
            raise ValueError(
                f'{text!r} is not a host. Write it like "localhost:3000", "*.corp.example" '
                'or "10.0.0.0/8", with no scheme or path'
            )
    return hosts


class FetchSettings(Settings):
    """`[tools.http_fetch]`"""

    allow_hosts: Annotated[list[str], After(_are_hosts)] = setting(
        default=[],
        description='Private hosts that the web tools and the browser may reach: "localhost", '
        '"localhost:3000", "*.corp.example", "10.0.0.0/8".',
    )


class KernelSettings(Settings):
    """The `[kernel]` section."""

    persistent: bool = setting(
        default=True,
        description="Keep variables between scripts. When false, each gets a fresh process.",
    )
    python: str = setting(
        default="",
        pattern=r"^[^\x00]*$",
        description="The Python (3.11 or newer) that runs scripts: a path from the project folder, "
        "such as .venv/bin/python, or a name on PATH. By default, generalist's own.",
    )
    start_early: bool = setting(
        default=True,
        description="Get ready for the first script while the model thinks. When false, a "
        "conversation with no script takes less memory, and the first script takes longer.",
    )
    timeout: float = setting(
        default=600,
        gt=0,
        allow_inf_nan=False,
        description="The seconds that one script may run, not counting waits for the user, "
        "a subagent or a tool with its own timeout.",
    )


class SubagentSettings(Settings):
    """The `[tools.subagent]` section."""

    max_depth: int = setting(default=2, ge=1, le=5, description="How deep subagents may nest.")
    max_concurrent: int = setting(
        default=4, ge=1, le=64, description="How many run at once at each depth. The rest wait."
    )


def _has_both_parts(check: str) -> str:
    pattern, _, command = check.partition(":")
    if not (pattern.strip() and command.strip()):
        raise ValueError('write each as "GLOB: COMMAND", as in "*.js: node --check"')
    return check


class CheckSettings(Settings):
    """The `[checks]` section."""

    commands: tuple[Annotated[str, After(_has_both_parts)], ...] = setting(
        default=(),
        description="Checks for files that a call changed, as in `*.js: node --check`. "
        "The file's path is added to the command.",
    )


DEFAULT_METHODS = {
    "search": {"group": True},
    "data": {"table": True, "compact": True},
    "html": {"text": True},
    "diff": {"headers": True, "context": False},
    "tests": {"passes": True},
    "log": {"ansi": True, "progress": True, "dedup": True},
    "source": {"comments": False},
}


def _list_means_off(methods: object) -> object:
    if isinstance(methods, list) and all(isinstance(name, str) for name in methods):
        return dict.fromkeys(methods, False)
    return methods


class OutputKindSettings(Settings):
    """A table such as `[compression.data]`."""

    enabled: bool | None = setting(default=None, description="Outranks `[compression] enabled`.")
    methods: Annotated[dict[str, bool], Before(_list_means_off)] = setting(
        default={}, description="Methods switched on or off."
    )


def _known_methods(kind: str) -> After:
    def check(family: OutputKindSettings) -> OutputKindSettings:
        known = DEFAULT_METHODS[kind]
        if unknown := family.methods.keys() - known:
            raise ValueError(f"there is no method {min(unknown)}; use {', '.join(known)}")
        return family

    return After(check)


class CompressionSettings(Settings):
    """The `[compression]` section."""

    enabled: bool = setting(default=False, description="Shorten tool results by their shape.")
    min_size: NonNegativeInt = setting(
        default=512, description="A result of fewer bytes than this is left alone."
    )
    store_megabytes: PositiveInt = setting(
        default=64, description="How much of the originals is kept for `evidence_recall`."
    )
    search: Annotated[OutputKindSettings, _known_methods("search")] | None = setting(
        default=None, description="Switches for grep lines."
    )
    data: Annotated[OutputKindSettings, _known_methods("data")] | None = setting(
        default=None, description="Switches for JSON."
    )
    html: Annotated[OutputKindSettings, _known_methods("html")] | None = setting(
        default=None, description="Switches for fetched HTML."
    )
    diff: Annotated[OutputKindSettings, _known_methods("diff")] | None = setting(
        default=None, description="Switches for git diffs."
    )
    tests: Annotated[OutputKindSettings, _known_methods("tests")] | None = setting(
        default=None, description="Switches for test runs."
    )
    log: Annotated[OutputKindSettings, _known_methods("log")] | None = setting(
        default=None, description="Switches for logs."
    )
    source: Annotated[OutputKindSettings, _known_methods("source")] | None = setting(
        default=None, description="Switches for source code."
    )


class SearchSettings(Settings):
    """`[tools.web_search]`"""

    searxng_url: str | None = setting(
        default=None,
        pattern=r"^(?i:https?)://\S+$",
        description="A SearXNG server to search with, in place of ddgs.",
    )


class BrowserSettings(Settings):
    """The `[tools.browser]` section."""

    executable: str | None = setting(
        default=None,
        description="Chromium or Chrome, by name or path. Unset, it is looked for.",
    )
    cdp_url: str | None = setting(
        default=None,
        description="Attach to the browser that is running here, such as `http://127.0.0.1:9222`.",
    )
    headless: bool = setting(default=True, description="Whether the browser has no window.")
    timeout: float = setting(
        default=30, gt=0, allow_inf_nan=False, description="Seconds that a page gets to load."
    )


class LessonSettings(Settings):
    """The `[lessons]` section."""

    enabled: bool = setting(
        default=False, description="Let the agent propose lessons, and apply those that are kept."
    )
    max_chars: int = setting(
        default=4_000,
        ge=200,
        le=100_000,
        description="How many characters of notes and lessons the system prompt may hold.",
    )


class SkillSettings(Settings):
    """The `[skills]` section."""

    root_dir: str = setting(
        default="skills",
        pattern=r"^[^\x00]*$",
        description="The folder of your own skills. A relative path starts from the profile.",
    )
    autoload: bool = setting(
        default=True,
        description="List the skills in the system prompt. When false, `/skill NAME` still works.",
    )

    def folder(self, profile: Path) -> Path:
        """Where the user's own skills are. It need not exist."""
        return profile / os.path.expanduser(self.root_dir.strip() or "skills")  # noqa: PTH111


class PostureSettings(Settings):
    """The `[posture]` section."""

    name: str = setting(
        default="", description="The pack whose posture is on, until `/posture` chooses otherwise."
    )
    level: str = setting(default="", description="Its level, if it has several.")


class PluginSettings(Settings):
    """The `[plugins]` section."""

    disabled: tuple[str, ...] = setting(
        default=(), description="Names or globs of WASM plugins and Python extensions not to load."
    )
    timeout: float = setting(
        default=30, gt=0, le=3_600, description="The seconds that one call of a WASM tool may take."
    )
    memory_mb: int = setting(
        default=256, gt=0, le=4_096, description="The memory of a WASM tool, in MiB."
    )
    output_kb: int = setting(
        default=1_000, gt=0, le=64_000, description="The most that a WASM tool may print, in kB."
    )

    def disables(self, name: str) -> bool:
        return any(fnmatchcase(plain_key(name), plain_key(pattern)) for pattern in self.disabled)


def plain_key(word: str) -> str:
    """The spelling in which keys and names are compared."""
    return word.strip().lower().replace("-", "_")
