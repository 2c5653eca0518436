"""Our tools as a client sees them."""

from collections.abc import Iterable

from mcp import types

from generalist.core import ToolSpec
from generalist.gateway._mcp.tasks import REPORT_SCHEMA, RUN_TASK

# They talk to our own user, or serve our own model.
_LEFT_OUT = {"ask_user", "draft_skill", "propose_lesson", "subagent"}
_READ_HERE = {
    *("search_memories", "read_memory", "search_conversations", "read_conversation"),
    *("notes", "process_list", "skill", "sop", "evidence_recall", "cron_list", "kanban_list"),
}
_READ_THE_WEB = {
    *("web_search", "web_scrape", "web_extract", "web_crawl", "wikipedia", "weather"),
    *("browser_read", "browser_screenshot"),
}
_WRITE_HERE = {"write_file", "edit_file", "patch_file", "write_note", "todo"}


def listed(specs: Iterable[ToolSpec]) -> list[types.Tool]:
    return [_describe(spec) for spec in specs if spec.name not in _LEFT_OUT]


def _describe(spec: ToolSpec) -> types.Tool:
    """Clients skip their own questions on these hints, so an unknown tool gets the worst."""
    reads_here = bool(spec.reads) or spec.name in _READ_HERE
    read_only = reads_here or spec.name in _READ_THE_WEB
    return types.Tool(
        name=spec.name,
        description=spec.description,
        input_schema=spec.parameters,
        output_schema=REPORT_SCHEMA if spec.name == RUN_TASK else None,
        annotations=types.ToolAnnotations(
            read_only_hint=read_only,
            destructive_hint=not read_only,
            open_world_hint=not (reads_here or spec.name in _WRITE_HERE),
        ),
    )
