"""Every tool and extension that the program has."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from generalist import tools
from generalist.archive import Memory
from generalist.archive._internal import MemorySettings
from generalist.cli._config.profile import Environment
from generalist.cli._config.settings import Config
from generalist.cli._wiring.jobs import for_job, open_jobs
from generalist.cli._wiring.keys import Connect
from generalist.cli._wiring.setup import Place
from generalist.core import (
    Agent,
    Event,
    Extension,
    Model,
    Notice,
    Redactor,
    Toolset,
)
from generalist.core._internal import JsonObject, PermissionHandler, ToolsSettings
from generalist.gateway import Planning, SessionSettings
from generalist.gateway._internal import JobSettings
from generalist.tools._internal import (
    BrowserSettings,
    CheckSettings,
    CompressionSettings,
    FetchSettings,
    KernelExtension,
    Lessons,
    LessonSettings,
    Plugins,
    PluginSettings,
    Postures,
    PostureSettings,
    Processes,
    Programs,
    SavedOutputs,
    SearchSettings,
    SkillDrafts,
    Skills,
    SkillSettings,
    Sops,
    SubagentSettings,
    installed_extensions,
)


@dataclass(frozen=True)
class Additions:
    """What a front end brings to one session."""

    extensions: Sequence[Extension] = ()
    servers: Mapping[str, JsonObject] | None = None
    chat: str = ""
    handler: PermissionHandler | None = None


def equip(
    config: Config,
    place: Place,
    variables: Environment,
    warn: Callable[[str], None],
    agent: Callable[[], Agent],
    open_model: Callable[[str], Model] | None = None,
    sandbox: tools.Sandbox | None = None,
    additions: Additions | None = None,
    redactor: Redactor | None = None,
) -> Toolset:
    """`agent` and `open_model` are not called until a tool runs."""
    additions = additions or Additions()
    surroundings = place.surroundings(variables, sandbox)
    cwd = surroundings.cwd
    environment = surroundings.environment
    lessons = Lessons(surroundings, config[LessonSettings])
    fetch = config[FetchSettings]
    seen = tools.SeenFiles(cwd, surroundings.scope / "seen")
    builtins = tools.builtin_tools(cwd, environment=environment, sandbox=sandbox, seen=seen)
    extensions: list[Extension] = [
        *filter(None, [sandbox]),
        # Ahead of any hook, so that an interrupt during a slow one cannot cost an episode.
        Memory(place.profile.folder, place.scope, config[MemorySettings]),
        tools.Workspace(
            surroundings,
            place.root,
            lambda: agent().gate,
            lambda: toolset.enabled(),
            checks=config[CheckSettings],
            kernel=config[tools.KernelSettings].python if config.agent.code_mode else None,
        ),
        SavedOutputs(),
        seen,
        Processes(surroundings),
        Programs(surroundings),
        tools.Desk(surroundings),
        tools.Web(surroundings, fetch, config[SearchSettings]),
        tools.Browser(surroundings, config[BrowserSettings], fetch),
        tools.Shaping(surroundings, config[CompressionSettings]),
        Skills(surroundings, place.root, config[SkillSettings]),
        SkillDrafts(surroundings, config[SkillSettings]),
        Sops(surroundings),
        Postures(surroundings, config[PostureSettings]),
        lessons,
        Planning(
            partial(open_jobs, place.profile, config),
            place.root,
            cwd,
            settings=for_job(config.seat, config, variables, redactor or Redactor()),
            in_force=lambda: _settings_in_force(agent()),
            timeout=config[JobSettings].timeout,
            deliver=additions.chat,
        ),
        Connect(place.profile, variables, config),
        *additions.extensions,
        tools.Hooks(surroundings),
    ]
    code_mode = None
    if config.agent.code_mode:
        settings = config[tools.KernelSettings]
        code_mode = tools.CodeMode(
            [], cwd=cwd, environment=environment, settings=settings, sandbox=sandbox
        )
        extensions.append(KernelExtension(code_mode, surroundings))
    subagents = tools.Subagents(
        agent,
        lambda: toolset.enabled(),
        code_mode=code_mode,
        open_model=open_model,
        settings=config[SubagentSettings],
        roles=lessons.subagents,
    )
    # Last, so that none of them can take the name of a tool or a command of ours.
    others = [
        Plugins(surroundings, config[PluginSettings]),
        *installed_extensions(surroundings, config[PluginSettings], warn),
        tools.Mcp(surroundings, config[ToolsSettings].disabled, additions.servers),
    ]
    toolset: Toolset = Toolset(
        builtins,
        [*extensions, subagents, *others],
        disabled=config[ToolsSettings].disabled,
        offer=code_mode.offer if code_mode else tuple,
    )
    return toolset


def _settings_in_force(agent: Agent) -> SessionSettings:
    """What the user can change during a session, and the jobs that it makes must follow."""
    remembered = agent.gate.permissions.by_name
    chosen = agent.conversation.model
    return SessionSettings(
        policy=agent.gate.policy,
        deny=tuple(name for name, is_allowed in remembered.items() if not is_allowed),
        provider=chosen.provider if chosen else None,
        model=chosen.model if chosen else None,
        tool_format=chosen.tool_format if chosen else None,
    )


class Unattended:
    """It passes notices on, and has nobody to put questions to."""

    conversation_id = ""

    def __init__(self, tell: Callable[[Notice], None]) -> None:
        self._tell = tell

    def emit(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._tell(event)

    def tools_changed(self) -> None:
        """They are read once, at the end."""

    async def ask(self, question: str, choices: Sequence[str] = ()) -> str | None:
        return None

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        return None

    async def confirm(self, question: str, action: str) -> bool:
        return False

    async def ask_secret(self, question: str) -> str | None:
        return None


def unmatched(hooks: list[JsonObject], toolset: Toolset) -> Iterator[str]:
    """A warning for each. It is no error, since a server's tools are not known until it starts."""
    names = {tool.spec.name for tool in (*toolset.enabled(), *toolset.offered())}
    names.update(toolset.unavailable())
    for hook in hooks:
        if not any(fnmatchcase(name.lower(), hook["tool"]) for name in names):
            yield (
                f"Hook {hook['number']} is for {hook['tool']}, which matches no tool, unless an "
                "MCP server or a plugin brings one. See `generalist tools list`."
            )
