"""The `subagent` tool."""

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from generalist.core import (
    Agent,
    ConfigError,
    Extension,
    Gate,
    GeneralistError,
    Message,
    Model,
    Tool,
    ToolCall,
    ToolContext,
    ToolError,
    UserMessage,
    delegate,
    tool,
)
from generalist.core._internal import (
    Adviser,
    JsonObject,
    Report,
    lazy_regex,
    one_line,
    release_policy,
)
from generalist.tools._code.mode import CodeMode
from generalist.tools._code.role_models import could_serve, served_model
from generalist.tools._settings import SubagentSettings
from generalist.tools._visits import separate_visits

_NOT_FOR_CHILDREN = ("subagent", "ask_user", "todo", "remember", "propose_lesson")
_REPAIRS = 2
_MOST_SUGGESTED = 8
_FENCED = lazy_regex(r"```(?:json)?\s*\n(.*?)```", re.DOTALL)


class Role(NamedTuple):
    """A kind of subagent. Its `tools` can only narrow those of the agent that starts it."""

    instructions: str = ""
    tools: list[str] | None = None
    model: str | None = None
    description: str = ""
    may_have: Callable[[str, str], bool] = lambda name, family: True
    """Narrows the tools by name and family. Unlike `tools`, it asks for none that must be there."""
    preferred_model: str = ""
    """Used only if the parent's provider serves it, and it is of the same make as the parent's."""
    only_reads: bool = False
    """Its scripts and commands run in a read-only sandbox, under any policy."""


@dataclass
class Workplace:
    """Where a subagent works: with its parent's files, or in a Git worktree of its own."""

    code_mode: CodeMode | None
    adviser: Adviser
    gate: Gate | None = None
    """With `None`, it is the gate of the call that starts the subagent."""
    tools: Mapping[str, Tool | None] = field(default_factory=dict)
    """Each takes the place of the parent's tool of that name. With `None`, there is none here."""
    instructions: str = ""
    adapt_model: Callable[[Model], Model] = lambda model: model
    open_worktree: "OpenWorktree | None" = None
    """Makes a worktree from this place, for a subagent of the one that works here."""
    open_read_only: "OpenReadOnly | None" = None
    """Makes a place with the same files, in which none of them can be changed."""
    outcome: dict[str, object] = field(default_factory=dict)
    """What became of the worktree, once it is closed."""

    def own(self, tools: Sequence[Tool]) -> list[Tool]:
        """The parent's `tools`, as they are here."""
        return [own for each in tools if (own := self.tools.get(each.spec.name, each))]


OpenWorktree: TypeAlias = Callable[[ToolContext, str], AbstractAsyncContextManager[Workplace]]
"""Gets the call and its task. On leaving, it tells the model and the user what has been kept."""

OpenReadOnly: TypeAlias = Callable[[Workplace], AbstractAsyncContextManager[Workplace]]


class Subagents(Extension):
    """Offers the `subagent` tool, which has another agent do a task in a fresh context.

    A subagent is a child of the agent that `parent` returns, and shares its gate and budget. It
    gets some or all of the tools that `available` returns.
    With `code_mode`, each has a Python of its own. `open_model` opens a model by name.
    In a sandbox, a subagent starts unasked, unless it names a model and `keeps_provider` does not
    say that the parent's provider serves it.
    `roles` returns those that can be asked for by name, such as `Lessons.subagents`.
    `open_worktree` makes the place for one that is to work in a Git worktree.
    `open_read_only` makes it for a role that only reads, and for any while `only_reads` says so.
    """

    def __init__(
        self,
        parent: Callable[[], Agent],
        available: Callable[[], Sequence[Tool]],
        *,
        code_mode: CodeMode | None = None,
        open_model: Callable[[str], Model] | None = None,
        keeps_provider: Callable[[str], bool] = lambda name: False,
        settings: SubagentSettings | None = None,
        roles: Callable[[], Mapping[str, Role]] = dict,
        open_worktree: OpenWorktree | None = None,
        open_read_only: OpenReadOnly | None = None,
        only_reads: Callable[[], bool] = lambda: False,
    ) -> None:
        self._open_worktree = open_worktree
        self._open_read_only = open_read_only
        self._only_reads = only_reads
        self._parent = parent
        self._code_mode = code_mode
        self._open_model = open_model
        self._keeps_provider = keeps_provider
        self._roles = roles
        self._served: dict[str, Sequence[str]] = {}
        self._settings = settings or SubagentSettings()
        # One for each depth, or parents that wait for their children could take every slot.
        self._slots: defaultdict[int, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(self._settings.max_concurrent)
        )
        self._tool = self._tool_at(1, available, self._main_place)

    def tools(self) -> Sequence[Tool]:
        return [self._tool]

    def _main_place(self) -> Workplace:
        return Workplace(
            self._code_mode,
            self._parent().adviser,
            open_worktree=self._open_worktree,
            open_read_only=self._open_read_only,
        )

    def _tool_at(
        self, depth: int, available: Callable[[], Sequence[Tool]], where: Callable[[], Workplace]
    ) -> Tool:
        """The tool that starts subagents at this depth. The main agent's children are at 1.

        `where` gives the place of the agent that calls it.
        """

        async def subagent(
            context: ToolContext,
            task: str,
            model: str | None = None,
            tools: list[str] | None = None,
            schema: dict[str, Any] | None = None,
            role: str | None = None,
            worktree: bool = False,
        ) -> Any:
            """Have another agent do a task with a fresh context, and return its answer.

            It sees nothing of this conversation, so say all that it needs in `task`.
            `model` is "MODEL" or "PROVIDER MODEL". `tools` names the tools or families it gets.
            With a JSON `schema`, the answer is a value that fits it. Otherwise it is text.
            `role` is one that your system prompt lists, if it lists any.
            With `worktree`, it works on its own Git branch from HEAD, without uncommitted changes.
            You then get {answer, branch, folder, changes}. Take its work with `git merge BRANCH`.
            To fan out, call this from a ThreadPoolExecutor. Its replies count against your budget.
            """
            if not task.strip():
                raise ToolError("The task is empty. Say what the subagent is to do.")
            release_policy(context)  # It may wait for a slot, which a change of policy holds up.
            wanted_role = self._role(role) if role else Role()
            chosen = _subset(_subset(available(), wanted_role.tools), tools)
            chosen = [t for t in chosen if wanted_role.may_have(t.spec.name, t.spec.family or "")]
            may_nest = wanted_role.may_have("subagent", "agents") and all(
                names is None or "subagent" in names for names in (wanted_role.tools, tools)
            )
            check = await asyncio.to_thread(_checker, schema) if schema is not None else None
            async with self._slots[depth], AsyncExitStack() as stack:
                place = where()
                if worktree:
                    if self._only_reads():
                        raise ToolError("This work only reads. Leave out `worktree`.")
                    place = await stack.enter_async_context(_in_worktree(place, context, task))
                    chosen = place.own(chosen)
                if (wanted_role.only_reads or self._only_reads()) and place.open_read_only:
                    place = await stack.enter_async_context(place.open_read_only(place))
                    chosen = place.own(chosen)
                if depth < self._settings.max_depth and may_nest:
                    chosen = [*chosen, self._tool_at(depth + 1, chosen.copy, lambda: place)]
                try:
                    name = model or wanted_role.model or await self._preferred(wanted_role)
                    child = self._child(name, chosen, place, stack)
                    # The child's own `system` would be replaced when its model's window is learnt.
                    text = f"{wanted_role.instructions}\n\n{place.instructions}".strip()
                    ask = partial(delegate, context, child, instructions=text, gate=place.gate)
                    answer = await _answer(ask, task, schema, check)
                except ToolError:
                    raise
                except GeneralistError as error:
                    raise ToolError(f"The subagent failed. {error}") from error
            return {"answer": answer, **place.outcome} if worktree else answer

        return tool(subagent, family="agents", has_timeout=True, confined=self._confined)

    def _confined(self, arguments: JsonObject) -> bool | None:
        """A subagent acts only by calls, which the gate judges one by one.

        But all that it reads goes to its model, so another provider is asked about as usual.
        """
        role = self._roles().get(str(arguments.get("role") or "").strip().lower(), Role())
        name = arguments.get("model") or role.model
        return True if not name or self._keeps_provider(str(name)) else None

    def _role(self, name: str) -> Role:
        roles = self._roles()
        role = roles.get(name.strip().lower())
        if role is None:
            known = _nearest_roles(name, roles) or one_line(", ".join(roles), 1_000)
            remedy = f"Choose from: {known}" if known else "There are none, so leave out `role`."
            raise ToolError(f"There is no role {one_line(name, 60)}. {remedy}")
        return role

    async def _preferred(self, role: Role) -> str | None:
        """The model that a role prefers, or `None` for the parent's."""
        parent = self._parent().model
        current = parent.provider.model
        if not (parent.list_models and could_serve(role.preferred_model, current)):
            return None
        provider = parent.provider.name
        if provider not in self._served:
            try:
                self._served[provider] = await parent.list_models()
            except GeneralistError:
                return None
        name = served_model(role.preferred_model, current, self._served[provider])
        return name if name and self._keeps_provider(name) else None

    def _child(
        self, name: str | None, tools: Sequence[Tool], place: Workplace, stack: AsyncExitStack
    ) -> Agent:
        """A new agent. `stack` closes what is its own, and not what it shares with its parent."""
        parent = self._parent()
        model = parent.model
        if name:
            if self._open_model is None:
                raise ConfigError("No other model can be opened here. Leave out `model`.")
            model = self._open_model(name)
            stack.push_async_callback(model.provider.aclose)
        if place.code_mode:
            python = place.code_mode.sibling(tools)
            stack.push_async_callback(python.aclose)
            tools = [python]
        child = Agent(
            model.provider,
            tools,
            max_tokens=parent.max_tokens,
            budget=parent.budget,
            limits=parent.limits,
            retry=parent.retry,
            effort=None if name else parent.effort,
        )
        child.use(place.adapt_model(model))
        stack.enter_context(separate_visits())
        child.adviser = _ParentFileAdviser(place.adviser)
        return child


class _ParentFileAdviser(Adviser):
    """A subagent shares its parent's files and instructions, but not its variables or to-dos."""

    def __init__(self, parent: Adviser) -> None:
        self._parent = parent

    async def briefing(self, model: Model, view: Sequence[Message]) -> UserMessage | None:
        return await self._parent.briefing(model, view)

    def subagent_instructions(self, window: int) -> str:
        return self._parent.subagent_instructions(window)

    async def news(self, model: Model, view: Sequence[Message]) -> UserMessage | None:
        return await self._parent.news(model, view)

    async def watch(self, call: ToolCall, model: Model) -> Report | None:
        return await self._parent.watch(call, model)


def _in_worktree(
    place: Workplace, context: ToolContext, task: str
) -> AbstractAsyncContextManager[Workplace]:
    if place.open_worktree is None:
        raise ToolError("No worktree can be made here. Leave out `worktree`.")
    return place.open_worktree(context, task)


def _nearest_roles(words: str, roles: Mapping[str, Role]) -> str:
    """A line for each of the few roles whose name and description have the most of these words."""
    wanted = set(re.findall(r"[^\W_]{3,}", words.lower()))
    scores = {
        name: sum(2 * (word in name) + (word in role.description.lower()) for word in wanted)
        for name, role in roles.items()
        if role.description
    }
    best = sorted(scores, key=lambda name: -scores[name])[:_MOST_SUGGESTED]
    lines = [
        f"\n- {name}: {one_line(roles[name].description, 200)}" for name in best if scores[name]
    ]
    return "".join(lines)


def _subset(available: Sequence[Tool], names: list[str] | None) -> list[Tool]:
    """The tools that a subagent may have, narrowed to these names and families if there are any."""
    fit = [each for each in available if each.spec.name not in _NOT_FOR_CHILDREN]
    if names is None:
        return fit
    known = {name for each in fit for name in (each.spec.name, each.spec.family) if name}
    if unknown := sorted(set(names) - known - {"subagent", "python"}):
        raise ToolError(
            f"A subagent cannot have {one_line(', '.join(unknown), 200)}. "
            f"Choose from: {one_line(', '.join(sorted(known)), 1_000)}"
        )
    wanted = set(names)
    return [each for each in fit if each.spec.name in wanted or each.spec.family in wanted]


def _checker(schema: JsonObject) -> Callable[[object], str]:
    """A function that says what is wrong with a value, if anything."""
    import jsonschema
    from referencing import Registry

    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ToolError(f"`schema` is no JSON schema: {one_line(error.message, 300)}") from None
    # With an empty registry, a `$ref` fetches nothing.
    validator = jsonschema.Draft202012Validator(schema, registry=Registry())

    def check(value: Any) -> str:
        error = jsonschema.exceptions.best_match(validator.iter_errors(value))
        return f"{error.json_path}: {one_line(error.message, 300)}" if error else ""

    return check


async def _answer(
    ask: Callable[[str], Awaitable[str]],
    task: str,
    schema: JsonObject | None,
    check: Callable[[object], str] | None,
) -> object:
    """The subagent's text, or with a `schema` and its `check`, a value that fits."""
    if check is None:
        return await ask(task)
    prompt = f"{task}\n\nAnswer with JSON alone, to this schema: {json.dumps(schema)}"
    for _ in range(_REPAIRS + 1):
        answer = await ask(prompt)
        try:
            value = _parsed(answer)
            problem = await asyncio.to_thread(check, value)
        except (ValueError, RecursionError) as error:
            problem = f"it is not JSON ({error})"
        if not problem:
            return value
        prompt = f"That answer does not fit the schema: {problem}. Answer again, with JSON alone."
    raise ToolError(f"The subagent's answer does not fit: {problem}. It was: {answer[:2_000]}")


def _parsed(answer: str) -> object:
    """The JSON in an answer, which models often put in a code fence."""
    if answer.lstrip().startswith(("{", "[", '"')):
        return json.loads(answer)
    fenced = _FENCED.search(answer)
    return json.loads(fenced[1] if fenced else answer)
