"""The sandbox on macOS: a profile for the system's sandbox-exec."""

from collections.abc import Iterable
from pathlib import Path

from generalist.host.sandbox.layout import Layout

PROGRAM = "/usr/bin/sandbox-exec"
REMEDY = "It needs macOS's sandbox-exec, which cannot start inside another sandbox."
# Nothing allows the network, loopback and Unix sockets included: here they are the host's.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read*)
(deny file-read* (regex #"^/dev/tty"))
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))"""


def profile(layout: Layout) -> str:
    """The profile's text. Order matters in it, because the last rule that matches wins."""
    writable = [layout.temporary]
    if layout.writable:
        writable.append(layout.project)
    reading = dict.fromkeys([*layout.readable, layout.project, layout.temporary], "allow")
    reading |= dict.fromkeys(layout.hidden, "deny")
    above_project = {layout.project, *layout.project.parents}
    rules = [
        _BASE,
        *(f"({reading[path]} file-read* (subpath {_quote(path)}))" for path in sorted(reading)),
        *_rules("allow file-read-metadata", "literal", layout.hidden),
        *_rules("allow file-write*", "subpath", writable),
        *_rules("deny file-write*", "subpath", (layout.protected | layout.hidden) - above_project),
        *_rules("deny file-write-unlink", "literal", {*layout.pinned, *writable}),
    ]
    return "\n".join(rules)


def _rules(action: str, match: str, paths: Iterable[Path]) -> list[str]:
    return [f"({action} ({match} {_quote(path)}))" for path in sorted(paths)]


def _quote(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'
