"""How a sender who does not share the project is kept from it, and from other senders."""

import glob
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import quote

from generalist.core import PermissionAsked
from generalist.core._internal import Question
from generalist.gateway._sessions import SessionSettings

# Whoever is asked can say yes. So what runs outside the sandbox and could reach a file, such as
# an MCP server, the browser or `install`, is left to the owner's allow rules.
_SAFE_TO_ASK = (
    *("write_note", "subagent", "cron_*", "kanban_*"),
    *("http_fetch", "web_search", "web_scrape", "web_extract", "web_crawl"),
    *("wikipedia", "weather", "firecrawl_*"),
)


def private_folder(gateway_folder: Path, channel: str, sender: str) -> Path:
    """It is in the profile, which every sandbox hides but for the folder that it works in."""
    return gateway_folder.absolute() / "senders" / f"{channel}-{quote(sender, safe='@+')}"


def private_seat(seat: SessionSettings, hidden: Iterable[Path]) -> SessionSettings:
    """Only the sandbox can keep a script from reading a file, so there is one under any policy."""
    policy = "lockdown" if seat.policy == "lockdown" else "scoped"
    hide = (*seat.hide, *(glob.escape(str(path.absolute())) for path in hidden))
    return seat.model_copy(update={"policy": policy, "hide": hide})


def may_be_asked(question: Question) -> bool:
    if not isinstance(question, PermissionAsked):
        return True
    return any(fnmatchcase(question.request.call.name, pattern) for pattern in _SAFE_TO_ASK)
