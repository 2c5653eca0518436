"""Agent files: the Markdown of Claude Code, opencode or Gemini CLI, or Codex's TOML."""

import re
import tomllib
from pathlib import Path
from typing import NamedTuple

from generalist.core import ConfigError
from generalist.core._internal import one_line
from generalist.tools._custom.instruction_files import FrontMatter, slug
from generalist.tools._custom.roles.tool_names import ToolRule

_LONGEST_DESCRIPTION = 1_024
_READ_ONLY = (ToolRule("edit", False), ToolRule("write", False))
_READING_COMMAND = re.compile(
    r"\((git (blame|diff|grep|log|show|status)|cat|find|grep|head|ls|rg|tail|wc)\b"
)
_GRANTS = ("hooks", "mcpServers", "mcp_servers", "permissionMode", "approval_policy")


class AgentFile(NamedTuple):
    """What an agent file says, as far as it can narrow a subagent."""

    name: str
    description: str
    instructions: str
    rules: tuple[ToolRule, ...] = ()
    model: str = ""
    ignored: tuple[str, ...] = ()
    """Its keys that would run something or loosen the policy."""
    not_a_role: str = ""
    """Why it is not for a subagent, if it is not."""


def read_agent_file(path: Path, text: str) -> AgentFile:
    """Raises `ConfigError`, which names the file, the cause and the remedy."""
    try:
        agent = _from_toml(text) if path.suffix == ".toml" else _from_markdown(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is no agent file: {one_line(str(error), 200)}.") from None
    name = slug(agent.name) or slug(path.stem.removesuffix(".agent"))
    if not name:
        raise ConfigError(f"{path} has no usable name. Give it a name of letters or digits.")
    if not (agent.instructions or agent.description or agent.not_a_role):
        raise ConfigError(f"{path} has no instructions. Write them, or remove it.")
    return agent._replace(
        name=name,
        description=one_line(agent.description or agent.instructions, _LONGEST_DESCRIPTION),
        instructions=agent.instructions or agent.description,
    )


def _from_toml(text: str) -> AgentFile:
    table = tomllib.loads(text)
    rules: list[ToolRule] = []
    if table.get("sandbox_mode") == "read-only":
        # Codex reads files through its shell, so its read-only agents expect to have one.
        rules += _READ_ONLY
    if table.get("web_search") in ("disabled", False):
        rules.append(ToolRule("websearch", False))
    return AgentFile(
        name=str(table.get("name", "")),
        description=str(table.get("description", "")),
        instructions=str(table.get("developer_instructions", "")).strip(),
        rules=tuple(rules),
        model=str(table.get("model", "")),
        ignored=tuple(key for key in _GRANTS if key in table),
    )


def _from_markdown(text: str) -> AgentFile:
    matter = FrontMatter(text)
    rules = _tool_rules(matter) + _permission_rules(matter)
    for key in ("disallowedtools", "disallowed-tools"):
        rules += [ToolRule(name, False) for name in _names(matter.source(key))]
    ignored = [key for key in _GRANTS if matter.text(key.lower().replace("_", "-"))]
    if matter.word("permissionmode") == "plan":
        rules += _READ_ONLY
        ignored.remove("permissionMode")
    instructions = matter.body
    if skills := _names(matter.source("skills")):
        instructions += f"\n\nFirst read these with the tool skill(name): {', '.join(skills)}."
        rules.insert(bool(rules and rules[0] == ToolRule("*", False)), ToolRule("skill", True))
    return AgentFile(
        name=matter.word("name"),
        description=matter.text("description"),
        instructions=instructions,
        rules=tuple(rules),
        model=matter.word("model"),
        ignored=tuple(ignored),
        not_a_role=_why_not_a_role(matter),
    )


def _why_not_a_role(matter: FrontMatter) -> str:
    if matter.is_true("disable") or matter.is_true("disabled"):
        return "It is disabled."
    if matter.word("mode") == "primary":
        return "It is a primary agent, and not a subagent."
    if matter.word("kind") == "remote":
        return "It is a remote agent, which would send the task to another service."
    if not (matter.word("name") or matter.text("description")):
        return "Its front matter has neither a name nor a description."
    return ""


def _tool_rules(matter: FrontMatter) -> list[ToolRule]:
    """`tools` lists all that the agent gets, or in opencode's older form turns some on and off."""
    source = matter.source("tools")
    if re.search(r"(?i):\s*(?:true|false)\b", source):
        switches = _mapping("tools", source)
        return [ToolRule(name, str(value).lower() == "true") for name, value in switches.items()]
    if not matter.word("tools") and not _names(source):
        return []
    listed = [ToolRule(name, True) for name in _names(source)]
    # A tool cannot be narrowed to some commands, but one that may only read can be held to that.
    shells = re.findall(r"(?i)\bbash\b(\([^)]*)?", source)
    shell_only_reads = shells and all(map(_READING_COMMAND.match, shells))
    return [ToolRule("*", False), *(_READ_ONLY if shell_only_reads else ()), *listed]


def _permission_rules(matter: FrontMatter) -> list[ToolRule]:
    """opencode's permissions. A tool that is denied for some arguments is taken away whole."""
    effects: list[tuple[str, str, object]] = []
    if matter.word("permission") in ("allow", "ask", "deny"):
        effects.append(("*", "*", matter.word("permission")))
    elif matter.text("permission"):
        for name, value in _mapping("permission", matter.source("permission")).items():
            by_argument = value if isinstance(value, dict) else {"*": value}
            effects += [(name, argument, effect) for argument, effect in by_argument.items()]
    if matter.text("permissions"):
        listed = _yaml("permissions", matter.source("permissions"))
        if not isinstance(listed, list) or not all(isinstance(rule, dict) for rule in listed):
            raise ValueError("its permissions are not a list of rules. Correct them")
        effects += [(str(r.get("action")), r.get("resource", "*"), r.get("effect")) for r in listed]
    rules = []
    for name, argument, effect in effects:
        if effect == "deny" or argument == "*":
            # There, the permission to edit covers every way to change a file.
            names = ("edit", "write") if name == "edit" else (name,)
            rules += [ToolRule(each, effect != "deny") for each in names]
    return rules


def _names(source: str) -> list[str]:
    """The names in a YAML list or a line with commas, less arguments such as `(git diff:*)`."""
    plain = re.sub(r"\([^)]*\)|(?<!\S)#.*", "", source)
    return [word for word in re.findall(r"[\w*./:-]+", plain) if word not in ("-", "null")]


def _mapping(key: str, source: str) -> dict[str, object]:
    value = _yaml(key, source)
    if not isinstance(value, dict):
        raise ValueError(f"its {key} are not names with values. Correct them")
    return value


def _yaml(key: str, source: str) -> object:
    """A restriction that cannot be read is an error, since the role must not run without it."""
    import yaml

    try:
        return yaml.load(source, yaml.BaseLoader)
    except yaml.YAMLError:
        raise ValueError(f"`{key}` is not valid YAML. Correct it") from None
