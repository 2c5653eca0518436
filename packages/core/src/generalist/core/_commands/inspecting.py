"""Commands that show what the agent has, may do and has used."""

import json
from collections import Counter

from generalist.core._commands.command import Answer, Command
from generalist.core._errors import CommandError
from generalist.core._log.conversation import CHARACTERS_PER_TOKEN, characters_in
from generalist.core._loop.requests import overhead, surface
from generalist.core._messages import Message, ToolResult, UserMessage
from generalist.core._protocol.events import StatusChanged, TableShown, TextShown
from generalist.core._session.controls import Controls
from generalist.core._text.display import one_line
from generalist.core._text.model_text import clip, in_fence
from generalist.core._tools.tool import ToolSpec

_MOST_TOOLS = 300
_LONGEST_DETAIL = 16_000


async def _context(controls: Controls, _: str) -> Answer:
    agent = controls.agent
    policy = controls.agent.context
    system = agent.system + controls.goal.instructions
    specs = _offered(controls)
    characters = Counter({"System prompt": len(system), "Tools": len(surface(specs))})
    for message in controls.conversation.view():
        characters[_part(message)] += characters_in(message)
    tokens = {part: count // CHARACTERS_PER_TOKEN for part, count in characters.items()}
    tokens["Total"] = total = controls.conversation.tokens(overhead(system, specs))
    tokens["Free"] = max(policy.window - total, 0)
    rows = tuple((part, f"{n:,}", f"{n / policy.window:.1%}") for part, n in tokens.items())
    note = f"Estimates, of a window of {policy.window:,}."
    if policy.soft_cap <= policy.window:
        note += f" Older messages are summarised at {policy.soft_cap:,}."
    return TableShown("Context", ("Part", "Tokens", "Share"), rows, note)


def _part(message: Message) -> str:
    if isinstance(message, UserMessage):
        return "Your prompts and files" if message.author == "user" else "Summary and notes"
    return "Tool results" if isinstance(message, ToolResult) else "Replies and calls"


async def _usage(controls: Controls, _: str) -> Answer:
    return controls.usage.table()


async def _cost(controls: Controls, _: str) -> Answer:
    return await controls.usage.costs(controls.agent.price)


async def _reset_usage(controls: Controls, _: str) -> Answer:
    controls.usage.reset()
    return "The usage counters are reset."


async def _tools(controls: Controls, query: str) -> Answer:
    words = query.lower().split()
    offered = _offered(controls)
    rows = [
        (spec.name, _called_as(spec, offered), _summary(spec))
        for spec in _capabilities(controls)
        if all(word in f"{spec.name} {spec.description}".lower() for word in words)
    ]
    lacking = sorted(controls.hosting.toolset.unavailable().items())
    rows += [(n, "unavailable", why) for n, why in lacking if all(word in n for word in words)]
    if not rows:
        return "No tool matches."
    note = f"Offered to the model: {one_line(', '.join(spec.name for spec in offered), 400)}."
    if any(spec.bridges for spec in offered):
        note += " Scripts call the bridges, whose signatures are preloaded or looked up on demand."
    if len(rows) > _MOST_TOOLS:
        note += f" {len(rows) - _MOST_TOOLS} more are not shown: use /tools search."
    return TableShown("Tools", ("Tool", "Called as", "Does"), tuple(rows[:_MOST_TOOLS]), note)


async def _show_tool(controls: Controls, name: str) -> Answer:
    for spec in (*_capabilities(controls), *_offered(controls)):
        if spec.name.lower() == name.lower().removeprefix("tools."):
            schema = clip(
                json.dumps(spec.parameters, indent=2, ensure_ascii=False), _LONGEST_DETAIL
            )
            text = f"{clip(spec.description, _LONGEST_DETAIL)}\n\n{in_fence(schema, 'json')}"
            return TextShown(spec.name, text, "markdown")
    raise CommandError(f"There is no tool called {name[:80]}. /tools lists them.")


async def _tool_names(controls: Controls) -> list[tuple[str, str]]:
    return [(spec.name, _summary(spec)) for spec in _capabilities(controls)]


def _offered(controls: Controls) -> list[ToolSpec]:
    return [tool.spec for tool in (*controls.agent.tools, *controls.goal.controls())]


def _capabilities(controls: Controls) -> list[ToolSpec]:
    specs = (spec for tool in controls.agent.tools for spec in tool.spec.bridges or [tool.spec])
    return sorted(specs, key=lambda spec: spec.name)


def _called_as(spec: ToolSpec, offered: list[ToolSpec]) -> str:
    return "direct" if spec in offered else "on demand" if spec.family else "bridge"


def _summary(spec: ToolSpec) -> str:
    return one_line(spec.description.strip().partition("\n")[0], 160)


async def _permissions(controls: Controls, _: str) -> Answer:
    rows = tuple(await _remembered(controls))
    policy = f"The policy is {controls.agent.gate.policy}."
    if not rows:
        return f"No decision is remembered. {policy}"
    return TableShown("Remembered decisions", ("Tool", "Decision"), rows, policy)


async def _remembered(controls: Controls) -> list[tuple[str, str]]:
    permissions = controls.agent.gate.permissions
    by_name = (
        (n, "always allow" if ok else "always deny") for n, ok in permissions.by_name.items()
    )
    by_input = (
        (name, f"allow {count} exact input{'s' * (count != 1)}, until exit")
        for name, count in permissions.exact_input_counts.items()
    )
    return sorted([*by_name, *by_input])


async def _reset_permission(controls: Controls, name: str) -> Answer:
    name = name.removeprefix("tools.")
    if not controls.agent.gate.permissions.forget(name):
        raise CommandError(f"Nothing is remembered about {name[:80]}. /permissions lists what is.")
    controls.shelf.save_permissions()
    controls.emit(StatusChanged())
    return f"Decisions about {name} are forgotten."


async def _clear_permissions(controls: Controls, _: str) -> Answer:
    controls.agent.gate.permissions.clear()
    controls.shelf.save_permissions()
    controls.emit(StatusChanged())
    return "Every remembered decision is forgotten."


COMMANDS = (
    Command("/context", "Show what fills the model's window", _context, immediate=True),
    Command("/usage", "Show the requests and tokens of this process", _usage, immediate=True),
    Command("/usage show", "The same", _usage, immediate=True),
    Command("/usage reset", "Reset those counters", _reset_usage, immediate=True),
    Command("/cost", "Estimate what those requests cost", _cost, immediate=True),
    Command("/tools", "List the tools", _tools, immediate=True),
    Command("/tools search QUERY", "Search their names and descriptions", _tools, immediate=True),
    Command(
        "/tools show NAME", "Show one's schema", _show_tool, immediate=True, suggest=_tool_names
    ),
    Command("/permissions", "List the remembered decisions", _permissions, immediate=True),
    Command(
        "/permissions reset TOOL", "Ask about a tool again", _reset_permission, suggest=_remembered
    ),
    Command("/permissions clear", "Ask about every tool again", _clear_permissions),
)
