"""Python names for whatever servers call their tools."""

import re
from collections import Counter
from collections.abc import Iterable
from zlib import crc32

_LONGEST = 64  # What providers allow.
_LONGEST_PREFIX = 40
# A server called "git" or "web" is likely to offer these too, and both must stay callable.
_BUILT_IN = """
    ask_user browser_back browser_click browser_navigate browser_read browser_screenshot
    browser_select browser_type cron_add cron_list cron_pause cron_remove draft_skill edit_file
    evidence_recall firecrawl_crawl firecrawl_map firecrawl_scrape firecrawl_search git_diff git_log
    git_status http_fetch kanban_add kanban_list kanban_move kanban_remove kanban_run list_directory
    patch_file process_list process_read process_start process_stop process_write propose_lesson
    read_conversation read_file read_memory search_conversations search_memories update_goal
    view_image web_crawl web_extract web_scrape web_search write_file write_note
""".split()  # noqa: SIM905


class ToolNames:
    """A name depends on the configured servers and on its own server's tools, never on timing."""

    def __init__(self, servers: Iterable[str]) -> None:
        wanted = {server: _prefix(server) for server in servers}
        contested = Counter(wanted.values())
        self.prefixes = _distinct(
            wanted,
            _LONGEST_PREFIX,
            unfit={name for name, prefix in wanted.items() if contested[prefix] > 1} - {*contested},
        )

    def of(self, server: str, tools: Iterable[str]) -> dict[str, str]:
        """A distinct identifier for each of a server's tools."""
        prefix = f"{self.prefixes[server]}_"
        wanted = {tool: prefix + _identifier(tool) for tool in tools}
        contested = Counter(wanted.values())
        # "a_b_c" is left to a server called "a_b", whether or not it ever connects.
        longer = tuple(f"{p}_" for p in self.prefixes.values() if p.startswith(prefix))
        for tool, name in wanted.items():
            while name.startswith(longer):
                wanted[tool] = name = f"{prefix}x{name.removeprefix(prefix)}"
        return _distinct(
            wanted,
            _LONGEST,
            unfit={
                tool
                for tool, name in wanted.items()
                if name in _BUILT_IN
                or (name != prefix + tool and contested[name] > 1)
                or name != prefix + _identifier(tool)
            },
        )


def _identifier(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)


def _prefix(server: str) -> str:
    plain = _identifier(server)
    return plain if plain[:1].isalpha() else f"mcp_{plain}"


def _distinct(wanted: dict[str, str], longest: int, unfit: set[str]) -> dict[str, str]:
    """Each wanted name, or if that cannot be, its start and a checksum of the original."""
    given = {
        original: name
        for original, name in wanted.items()
        if original not in unfit and original.isascii() and len(name) <= longest
    }
    taken = set(given.values())
    for original in sorted(wanted.keys() - given.keys()):
        checksum = crc32(original.encode(errors="replace"))
        while (name := f"{wanted[original][: longest - 9]}_{checksum:08x}") in taken:
            checksum = (checksum + 1) % 2**32
        given[original] = name
        taken.add(name)
    return given
