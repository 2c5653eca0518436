"""Reading a project's files of settings. Nothing here decides what is trusted."""

import os
import sys
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from generalist.cli._config.file import checked, each_setting, plain
from generalist.cli._config.profile import read_user_file
from generalist.cli._config.project.claude_rules import translate
from generalist.cli._config.project.grants import Grant, NamedScripts
from generalist.core import ConfigError, Rules
from generalist.core._internal import lazy_regex, one_line
from generalist.host.originals import originals_of
from generalist.host.paths import real
from generalist.host.sandbox.network.hosts import HostList
from generalist.tools._internal import parse_lenient_json, read_project_hook, read_project_servers

RESTRICTIONS = ("policy.deny", "policy.hide", "tools.disabled")
"""The settings that only tighten, and so hold without trust."""

# A project can set nothing but these and the restrictions, whatever settings are added later.
_NEED_TRUST = {
    "policy.allow": "Allow without asking",
    "policy.hosts": "Let the sandbox reach",
    "policy.mode": "Use the policy",
    "checks.commands": "Check changed files with",
    "agent.effort": "Set [agent] effort",
    "agent.max_iterations": "Set [agent] max_iterations",
    "agent.max_turn_seconds": "Set [agent] max_turn_seconds",
    "agent.max_turn_tokens": "Set [agent] max_turn_tokens",
    "agent.max_turn_cost": "Set [agent] max_turn_cost",
}
_LISTS = ("deny", "hide", "disabled", "allow", "hosts", "commands")
_RESTRICTING_WORD = lazy_regex(r"\b(?:deny|hide|disabled)\b")
_LONGEST_GRANT = 8_000
_MOST_GRANTS = 500


class PassedOver(NamedTuple):
    """Something in a project's file that has no effect."""

    file: str
    reason: str
    is_fault: bool = True
    """If not, it is another agent's setting, which the user need not be warned of."""


@dataclass
class ProjectFiles:
    """What a project's files said at one moment. Files are named from the project's root."""

    found: list[str] = field(default_factory=list)
    restrictions: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each setting, its values and the file that each came from."""
    grants: list[Grant] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)
    unreadable_rules: str = ""
    """The fault in a file that seems to forbid something. No session may start without that."""


def read_project_files(root: Path, keys: Collection[str]) -> ProjectFiles:
    """`keys` are the variables that hold our keys. Faults are recorded, not raised."""
    files = _read_folder(root, keys)
    # A checkout's rules may be in a file that is ignored or uncommitted, which a worktree lacks.
    for checkout in originals_of(root):
        theirs = _read_folder(checkout, keys)
        for setting, values in theirs.restrictions.items():
            for value, name in values.items():
                files.restrictions.setdefault(setting, {}).setdefault(value, str(checkout / name))
        if theirs.unreadable_rules and not files.unreadable_rules:
            files.unreadable_rules = f"In {checkout}, {theirs.unreadable_rules}"
    return files


def _read_folder(root: Path, keys: Collection[str]) -> ProjectFiles:
    reader = _Reader(real(root), keys)
    reader.read(".generalist/config.toml", reader.add_config)
    reader.read(".generalist/hooks.toml", reader.add_config)
    reader.read(".mcp.json", reader.add_servers)
    reader.read(".claude/settings.json", reader.add_claude_settings)
    reader.read(".claude/settings.local.json", reader.add_claude_settings)
    return reader.files


class _Reader:
    """Sorts what each file says into restrictions, grants and what is passed over."""

    def __init__(self, root: Path, keys: Collection[str]) -> None:
        self.files = ProjectFiles()
        self._root = root
        self._keys = keys
        self._file = ""
        self._grants_seen = 0

    def read(self, name: str, add: Callable[[str], None]) -> None:
        path = self._root / name
        if not os.path.lexists(path):
            return
        self._file = name
        self.files.found.append(name)
        text = ""
        try:
            if not real(path).is_relative_to(self._root):
                raise ConfigError("It is a link out of the project. Put a copy in its place.")
            text = read_user_file(path)
            add(text)
        except ConfigError as error:
            self._pass_over(f"None of it holds. {error}")
        except (ValueError, RecursionError) as error:
            self._pass_over(f"None of it holds until it is corrected: {error}.")
            if add != self.add_servers and _RESTRICTING_WORD.search(text):
                self.files.unreadable_rules = one_line(f"{name} cannot be read: {error}.", 600)

    def add_config(self, text: str) -> None:
        document = {}
        for key, value in tomllib.loads(text).items():
            if plain(key) == "hooks":
                self._add_hooks(value)
            elif plain(key) != "format":
                document[key] = value
        for section, key, value in each_setting(document):
            try:
                self._add_setting(section, key, value)
            except ConfigError as error:
                self._pass_over(str(error))

    def add_servers(self, text: str) -> None:
        servers, problems = read_project_servers(text, self._root, self._keys)
        for problem in problems:
            self._pass_over(problem)
        for server in servers:
            title = f"Use the MCP server {server.name}, outside the sandbox"
            scripts = NamedScripts(self._root, server.folder, server.words, server.env_file)
            self._grant(
                Grant(
                    "server",
                    server.entry,
                    self._file,
                    title,
                    server.name,
                    server.variables,
                    scripts,
                )
            )

    def add_claude_settings(self, text: str) -> None:
        document = parse_lenient_json(text)
        permissions = document.get("permissions", {})
        denied = permissions.get("deny", []) if isinstance(permissions, dict) else None
        if not (isinstance(permissions, dict) and isinstance(denied, list)):
            raise ValueError('it must be an object, as in {"permissions": {"deny": []}}')
        for rule in denied:
            self._add_claude_rule(rule)
        unused = [key for key in document if key not in ("permissions", "$schema")]
        unused += [f"permissions.{key}" for key in permissions if key != "deny"]
        if unused:
            reason = f"Only permissions.deny is read, and not {', '.join(unused)}."
            self._pass_over(reason, is_fault=False)

    def _add_claude_rule(self, rule: object) -> None:
        translation = translate(rule) if isinstance(rule, str) and rule.isprintable() else None
        if translation is None:
            self._pass_over(f"The deny rule {rule!r} has no counterpart here.", is_fault=False)
            return
        for value in translation.deny:
            self._add_value("policy.deny", value)
        for value in translation.hide:
            if not (value.startswith(("/", "~")) and _hides_too_much(value, self._root)):
                self._add_value("policy.hide", value)

    def _add_setting(self, section: str, key: str, written: object) -> None:
        name = f"{section}.{key}"
        where = f"[{section}] {key}" if section else key
        if name not in (*RESTRICTIONS, *_NEED_TRUST):
            raise ConfigError(f"{where} is ignored, because a project cannot set it.")
        if isinstance(written, list) and len(written) > 1 and key in _LISTS:
            # One faulty rule must not take the others with it.
            for each in written:
                try:
                    self._add_setting(section, key, [each])
                except ConfigError as error:
                    self._pass_over(str(error))
            return
        value = checked(section, key, written, where)
        for each in value if isinstance(value, tuple) else [value]:
            self._add_value(name, each)

    def _add_value(self, name: str, value: Any) -> None:
        try:
            _check_value(name, value, self._root)
        except ConfigError as error:
            self._pass_over(str(error))
            return
        if name in RESTRICTIONS:
            self.files.restrictions.setdefault(name, {}).setdefault(value, self._file)
        else:
            self._grant(Grant(name, value, self._file, _NEED_TRUST[name]))

    def _add_hooks(self, tables: object) -> None:
        if not isinstance(tables, list):
            self._pass_over("Each hook must start with [[hooks]], in double brackets.")
            return
        for number, table in enumerate(tables, 1):
            try:
                hook = read_project_hook(table)
            except ConfigError as error:
                self._pass_over(f"Hook {number} is left out: {error}.")
                continue
            assert isinstance(hook.action, str | tuple)
            words = (hook.action,) if isinstance(hook.action, str) else hook.action
            value = {
                "event": hook.event,
                "command": hook.action if isinstance(hook.action, str) else list(words),
                "tool": hook.tool,
                "timeout": float(hook.timeout),
            }
            title = "Run a hook, outside the sandbox"
            scripts = NamedScripts(self._root, "", words)
            self._grant(Grant("hook", value, self._file, title, scripts=scripts))

    def _grant(self, grant: Grant) -> None:
        # Every command reads these files, so a huge one must not hold up the start.
        self._grants_seen += 1
        if self._grants_seen == _MOST_GRANTS + 1:
            self._pass_over(f"Only a project's first {_MOST_GRANTS} requests for trust are read.")
        if self._grants_seen > _MOST_GRANTS:
            return
        if len(grant.describe()) > _LONGEST_GRANT:
            self._pass_over(f"{grant.title}: it is left out, because it is too long to check.")
        elif all(grant.digest != other.digest for other in self.files.grants):
            self.files.grants.append(grant)

    def _pass_over(self, reason: str, *, is_fault: bool = True) -> None:
        self.files.passed_over.append(PassedOver(self._file, one_line(reason, 600), is_fault))


def _check_value(name: str, value: Any, root: Path) -> None:
    """Raise `ConfigError` for a value that would stop a start."""
    if name in RESTRICTIONS and not (value.strip() and value.isprintable()):
        raise ConfigError(f"{name} cannot hold {value!r}. Write one line of plain text.")
    if name == "policy.mode" and value == "yolo":
        raise ConfigError("[policy] mode is ignored, because a project cannot choose yolo.")
    if name == "policy.hide" and value.startswith(("/", "~")) and _hides_too_much(value, root):
        raise ConfigError(
            f"{name} cannot hold {value!r}. Outside the project, it can name only "
            "a file or a folder in your home that generalist does not need."
        )
    if name in ("policy.allow", "policy.deny"):
        Rules(deny=[value])
    elif name == "policy.hosts":
        HostList([value])


def _hides_too_much(glob: str, root: Path) -> bool:
    """A wide glob could search the whole disk before each command, or stop the sandbox starting."""
    full = os.path.normpath(os.path.expanduser(glob))  # noqa: PTH111 (pathlib's may raise)
    if "**" in full or full.count("*") > 2 or not Path(full).is_relative_to(Path.home()):
        return True
    # The first stands for all that is in the home, which `~/*` would hide.
    needed = (Path.home() / "*", root, Path(sys.prefix), Path(sys.base_prefix), Path(__file__))
    return any(fnmatch(str(each), full) for path in needed for each in (path, *path.parents))
