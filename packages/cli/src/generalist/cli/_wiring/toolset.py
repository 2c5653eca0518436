"""Every tool and extension that the program has. A new built-in extension is added here."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from generalist import tools
from generalist.cli._config.settings import Warn
from generalist.cli._wiring.jobs import open_jobs, settings_for_job
from generalist.cli._wiring.keys import Connect
from generalist.cli._wiring.models import ModelOpener, absent_model
from generalist.cli._wiring.ports import ports_in_settings
from generalist.cli._wiring.project import ConfiguredParts, ProjectSettings
from generalist.cli._wiring.setup import Setup
from generalist.core import (
    Agent,
    CommandError,
    Decision,
    Event,
    Extension,
    Model,
    Notice,
    Redactor,
    ToolContext,
    Toolset,
    ToolSpec,
    UserMessage,
)
from generalist.core._internal import JsonObject, PermissionHandler, ToolsSettings, record
from generalist.gateway import Planning, SessionSettings
from generalist.gateway._internal import JobSettings
from generalist.host.trust import Trust
from generalist.inference_mlx._internal import SavedCheckpoints
from generalist.tools import (
    BrowserSettings,
    CheckSettings,
    CompressionSettings,
    FetchSettings,
    SearchSettings,
    SubagentSettings,
)
from generalist.tools._internal import (
    Folders,
    KernelExtension,
    Lessons,
    LessonSettings,
    Plugins,
    PluginSettings,
    Postures,
    PostureSettings,
    Processes,
    Programs,
    Review,
    Roles,
    SavedFigures,
    SavedOutputs,
    SkillDrafts,
    SkillSettings,
    Sops,
    UnreadFiles,
    Workplace,
    installed_extensions,
)

_READ_FILE = ToolSpec("read_file", "", {})


@record
class Additions:
    """What a front end brings to one session, beyond the settings."""

    extensions: Sequence[Extension] = ()
    servers: Mapping[str, JsonObject] | None = None
    """MCP servers of its own, as an editor has."""
    chat: str = ""
    """The chat that it answers in, where the results of its jobs go too."""
    handler: PermissionHandler | None = None
    """Who answers the gate's questions, in a session that no client will attach to."""
    needs_model: bool = True
    """If not, a model that cannot be opened is an error only once it is asked something."""
    strict_limits: bool = False
    """A limit on cost must be able to hold, and `--max-turns` allows no reply for wrapping up."""
    asks_without_sandbox: bool = False
    """Where the sandbox cannot start, a `scoped` that the user has stored becomes `standard`."""
    asks_for_trust: bool = False
    """The start asks about a project that is not trusted, and does not only mention it."""
    is_piped: bool = False
    """Its prompts come from a pipe or a file, and nobody sees what came before them."""
    has_user_here: bool = True
    """Whether its notices reach somebody at this machine, who would see a port being published."""
    at_terminal: bool = False
    """Somebody is typing the first prompt, which leaves time to get ready."""
    load_for_calls: Callable[[], None] | None = None
    """Imports what the front end needs to show a call, so that the first one need not wait."""


@record
class ExtensionContext:
    """The parts of a session that its extensions work with."""

    agent: Agent
    models: ModelOpener | None
    sandbox: tools.Sandbox | None
    redactor: Redactor

    def open_model(self, name: str) -> Model:
        """A bare model id is on the provider that the agent has at this moment."""
        assert self.models
        return self.models.open_named(name, self.agent.provider.name)

    def keeps_provider(self, name: str) -> bool:
        """Whether `open_model` would contact only the provider that the agent already uses."""
        return bool(self.models and self.models.keeps_provider(name, self.agent.provider.name))


def toolset_for_listing(setup: Setup, warn: Warn) -> Toolset:
    """What a session here would have, for commands that look at the tools and call none."""
    model = absent_model("Listing the tools needs no model.", setup.config.agent)
    context = ExtensionContext(Agent(model.provider), None, None, Redactor())
    return build_toolset(setup, warn, context, Additions())


def build_toolset(
    setup: Setup, warn: Warn, context: ExtensionContext, additions: Additions
) -> Toolset:
    """The extensions are in the order in which their hooks run and they claim names."""
    location, _, config = setup
    agent = context.agent
    sandbox = context.sandbox
    surroundings = setup.surroundings(sandbox)
    cwd = location.cwd
    disabled = config[ToolsSettings].disabled
    kernel = config[tools.KernelSettings]
    code_mode = None
    if config.agent.code_mode:
        code_mode = tools.CodeMode(
            [], cwd=cwd, environment=surroundings.environment, settings=kernel, sandbox=sandbox
        )
    if "desk" in (pattern.strip().lower() for pattern in disabled):
        # It writes the desk's notes, and has another family only so that allow rules stay narrow.
        disabled = (*disabled, "remember")
    seen = tools.SeenFiles(cwd, surroundings.scope / "seen", root=location.root)
    toolset = Toolset(
        tools.builtin_tools(cwd, environment=surroundings.environment, sandbox=sandbox, seen=seen),
        disabled=disabled,
        offer=code_mode.offer if code_mode else tuple,
    )

    # The owner's notes for all projects are not for the people in a chat to read or to change.
    is_owners = not (additions.chat or location.is_private_folder)
    lessons = Lessons(
        surroundings, config[LessonSettings], context.redactor, has_everywhere=is_owners
    )

    def how_to_remember() -> str:
        if all(tool.spec.name != "remember" for tool in toolset.enabled()):
            return ""
        return "tools.remember" if code_mode else "remember"

    roles = Roles(
        surroundings,
        location.root,
        lessons.subagents,
        is_wanted=lambda: any(tool.spec.name == "subagent" for tool in toolset.enabled()),
    )
    mcp = tools.Mcp(surroundings, disabled, additions.servers)
    trust = Trust(location.profile.folder, location.root)
    hooks = tools.Hooks(surroundings, is_trusted=trust.is_given)
    workspace = tools.Workspace(
        surroundings,
        location.root,
        lambda: agent.gate,  # The session will replace it with one that has its hooks.
        toolset.enabled,
        checks=config[CheckSettings],
        kernel=kernel.python if code_mode else None,
    )
    parts = ConfiguredParts(agent, toolset, sandbox, workspace, hooks, mcp)
    worktrees = _Worktrees(setup, context, toolset)

    def open_read_only(place: Workplace) -> AbstractAsyncContextManager[Workplace]:
        from generalist.cli._wiring.read_only import read_only_place  # Rarely needed.

        assert sandbox
        return read_only_place(setup, sandbox, kernel, place)

    def confine_review() -> AbstractAsyncContextManager[None]:
        from generalist.cli._wiring.read_only import read_only_tools  # Rarely needed.

        assert sandbox
        return read_only_tools(setup, sandbox, toolset, Workplace(code_mode, agent.adviser))

    review = Review(surroundings, lambda spec: agent.gate.rules.denied_paths(spec), confine_review)
    extensions: list[Extension | None] = [
        # This comes first, so that trust which was revoked elsewhere ends before any hook runs.
        ProjectSettings(setup, parts, may_ask=additions.asks_for_trust),
        sandbox,
        setup.instructions(sandbox, lambda: agent.gate.rules.denied_paths(_READ_FILE)),
        # This comes before the hooks, so that a turn is remembered even if one is interrupted.
        setup.memory(),
        workspace,
        Folders(sandbox or location.sandbox(()), cwd),
        SavedOutputs(),
        SavedFigures(location.profile.figures),
        SavedCheckpoints(location.profile.prefixes),
        seen,
        Processes(
            surroundings,
            lambda: ports_in_settings(setup, agent.provider.name, mcp.addresses()),
            may_publish=additions.has_user_here,
        ),
        Programs(surroundings),
        tools.Desk(
            surroundings,
            lessons.notebook,
            call_name=how_to_remember,
            is_small=lambda: agent.model.is_small,
        ),
        tools.Web(surroundings, config[FetchSettings], config[SearchSettings]),
        tools.Browser(
            surroundings,
            config[BrowserSettings],
            config[FetchSettings],
            always_asks=location.is_private_folder,
        ),
        tools.Shaping(surroundings, config[CompressionSettings]),
        setup.skills(sandbox),
        SkillDrafts(surroundings, config[SkillSettings]),
        Sops(surroundings),
        Postures(surroundings, config[PostureSettings]),
        lessons,
        roles,
        Planning(
            partial(open_jobs, location.profile, config),
            location.root,
            cwd,
            settings=settings_for_job(config.session_settings, setup, context.redactor),
            in_force=partial(_settings_in_force, agent, sandbox),
            timeout=config[JobSettings].timeout,
            deliver=additions.chat,
        ),
        Connect(setup),
        *additions.extensions,
        hooks,
        KernelExtension(code_mode, surroundings) if code_mode else None,
        tools.Subagents(
            lambda: agent,
            toolset.enabled,
            code_mode=code_mode,
            open_model=context.open_model if context.models else None,
            keeps_provider=context.keeps_provider,
            settings=config[SubagentSettings],
            roles=roles.subagents,
            open_worktree=worktrees.open if sandbox else None,
            open_read_only=open_read_only if sandbox else None,
            only_reads=lambda: review.is_reviewing,
        ),
        worktrees,
        UnreadFiles(location.root, lambda: toolset.extensions),
        # Other people's come last, so that none can take the name of a tool or a command of ours.
        Plugins(surroundings, config[PluginSettings]),
        *installed_extensions(surroundings, config[PluginSettings], warn),
        mcp,
        # This is the exception, so that anybody's own /review keeps its name.
        review,
    ]
    toolset.extensions += [each for each in extensions if each is not None]
    return toolset


class _Worktrees(Extension):
    """Makes subagents' worktrees, and at the end removes those whose work has been merged."""

    def __init__(self, setup: Setup, context: ExtensionContext, toolset: Toolset) -> None:
        self._setup = setup
        self._context = context
        self._toolset = toolset
        self._at_end: list[Callable[[], None]] = []

    def open(self, call: ToolContext, task: str) -> AbstractAsyncContextManager[Workplace]:
        from generalist.cli._wiring.subagent_worktrees import SubagentWorktrees  # Rarely needed.

        context = self._context
        assert context.sandbox
        worktrees = SubagentWorktrees(
            self._setup,
            lambda: context.agent.gate,
            context.sandbox,
            context.redactor,
            self._toolset,
            self._toolset.extensions,
            self._at_end,
        )
        return worktrees.open(call, task)

    async def aclose(self) -> None:
        while self._at_end:
            await asyncio.to_thread(self._at_end.pop(0))


def _settings_in_force(agent: Agent, sandbox: tools.Sandbox | None) -> SessionSettings:
    """What the user can change during a session, and the jobs that it makes must follow."""
    remembered = agent.gate.permissions.by_name
    chosen = agent.conversation.model
    return SessionSettings(
        policy=agent.gate.policy,
        deny=tuple(name for name, is_allowed in remembered.items() if not is_allowed),
        folders=tuple(map(str, sandbox.folders)) if sandbox else (),
        provider=chosen.provider if chosen else None,
        model=chosen.model if chosen else None,
        tool_format=chosen.tool_format if chosen else None,
    )


def unmatched_hooks(hooks: list[JsonObject], toolset: Toolset) -> Iterator[str]:
    """A warning for each hook whose `tool` is the name of nothing.

    It is no error, since a server's tools are not known until it starts.
    """
    names = {tool.spec.name for tool in (*toolset.enabled(), *toolset.offered())}
    names.update(toolset.unavailable())
    for hook in hooks:
        if not any(fnmatchcase(name.lower(), hook["tool"]) for name in names):
            yield (
                f"Hook {hook['number']} is for {hook['tool']}, which matches no tool, unless an "
                "MCP server or a plugin brings one. See `generalist tools list`."
            )


class UnattendedHost:
    """The host of an extension that a command uses outside any session.

    It passes notices on, and has nobody to put questions to.
    """

    conversation_id = ""
    can_ask_permission = False

    def __init__(self, tell: Callable[[Notice], None]) -> None:
        self._tell = tell

    def emit(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._tell(event)

    def tools_changed(self) -> None:
        """The command reads the tools once, at its end."""

    async def reload(self) -> None:
        """The command reads each file once."""

    async def ask(self, question: str, choices: Sequence[str] = ()) -> str | None:
        return None

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        return None

    async def edit(self, title: str, text: str) -> str | None:
        return None

    async def confirm(self, question: str, action: str) -> bool:
        return False

    async def permit_host(self, host: str, details: str) -> Decision | None:
        return None

    async def ask_secret(self, question: str) -> str | None:
        return None

    async def run_shell(self, command: str, *, asker: str = "") -> str:
        raise CommandError("A shell command can run only in a session.")

    async def attach_files(
        self, message: UserMessage, mentions: str, may_attach: Callable[[Path], bool]
    ) -> UserMessage:
        return message
