"""Putting a session together from the other packages."""

import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import generalist
from generalist.cli._config.options import Options, UsageError
from generalist.cli._config.settings import Config, Warn
from generalist.cli._console.process import without_collecting
from generalist.cli._wiring.head_start import HeadStart
from generalist.cli._wiring.keys import KeyRefresher
from generalist.cli._wiring.models import ModelOpener, absent_model
from generalist.cli._wiring.moved_project import bring_along
from generalist.cli._wiring.project import ProjectSettings
from generalist.cli._wiring.setup import ProjectLocation, Setup, read_setup
from generalist.cli._wiring.toolset import Additions, ExtensionContext, build_toolset
from generalist.cli._wiring.worktree import hold_worktree
from generalist.core import (
    Agent,
    Archive,
    ConfigError,
    Conversation,
    Gate,
    Model,
    NotStored,
    Resumed,
    Rules,
    Session,
    Toolset,
)
from generalist.core._internal import Effort, ModelChosen, PolicySettings, record
from generalist.gateway import Planning
from generalist.host.denials import Denials
from generalist.host.originals import originals_of
from generalist.host.writable import way_into_writable
from generalist.providers import estimate_cost
from generalist.providers._internal import may_have_cost
from generalist.tools import GitCheckpoints, KernelSettings, Sandbox
from generalist.tools._internal import Instructions, grant_configured, pdf_text, user_tools


@record
class WiredSession:
    """A session that has not been started, and what its owner may need beside it."""

    session: Session
    config: Config
    sandbox: Sandbox
    planning: Planning
    system_prompt: str
    agent: Agent
    toolset: Toolset
    location: ProjectLocation


async def open_from_options(
    options: Options, warn: Warn, additions: Additions, *, recover: bool
) -> WiredSession:
    """The session that a command line asks for.

    With `recover`, it takes up unfinished work unless the options name a conversation.
    """
    setup = read_setup(options, warn)
    for notice in options.notices:
        warn(notice)
    with without_collecting():
        resuming = _resume(setup.location, options, warn, recover, additions.is_piped)
        return await open_session(setup, resuming, warn, additions)


async def open_session(
    setup: Setup, resuming: Awaitable[Resumed | None] | None, warn: Warn, additions: Additions
) -> WiredSession:
    """The session owns the archive and the resumed journal. If it fails, they are closed here."""
    async with AsyncExitStack() as on_failure:
        on_failure.push_async_callback(setup.location.archive.aclose)
        resumed = await resuming if resuming else None
        if resumed:
            on_failure.push_async_callback(resumed.journal.aclose, recover=True)
        for extension in await hold_worktree(setup.location.root):
            on_failure.push_async_callback(extension.aclose)
            additions = replace(additions, extensions=[*additions.extensions, extension])
        wired = await _wire(setup, resumed, warn, additions)
        on_failure.pop_all()
    return wired


async def _resume(
    location: ProjectLocation, options: Options, warn: Warn, recover: bool, is_piped: bool
) -> Resumed | None:
    archive = location.archive
    if options.resume == "":
        raise UsageError(
            "--resume needs an id or a name here, since nobody is asked to pick one. "
            "`generalist sessions list` shows them, and --continue takes the latest."
        )
    if options.resume is not None:
        before_move = partial(bring_along, location)
        return await archive.resume_from_anywhere(options.resume, location.cwd, before_move)
    if not options.continue_latest:
        return await _recover(archive, is_piped) if recover else None
    try:
        return await archive.resume("autosave")
    except NotStored:
        warn("There is no conversation to continue here, so this is a new one.")
        return None


async def _recover(archive: Archive, is_piped: bool) -> Resumed | None:
    resumed = await archive.recover()
    if resumed and is_piped and Conversation(resumed.entries).ends_in_denial:
        # A piped prompt would resume work that the user has said no to.
        await resumed.journal.aclose(recover=True)
        return None
    return resumed


async def _wire(
    setup: Setup, resumed: Resumed | None, warn: Warn, additions: Additions
) -> WiredSession:
    """In order: the model, the gate, the agent, its tools, and the session that owns them all."""
    location, environment, config = setup
    models = ModelOpener(setup)
    try:
        model = _first_model(models, config, resumed)
    except ConfigError as error:
        if additions.needs_model:
            raise
        model = absent_model(str(error), config.agent)

    if config.project and (fault := config.project.files.unreadable_rules):
        raise ConfigError(f"{fault} Correct it first, since what it forbids would not hold.")
    location.keep_denials_if_unlinked(warn)
    policy = config[PolicySettings]
    sandbox = location.sandbox(policy.hide, setup.skills().folders(), hosts=policy.hosts)
    for warning in await grant_configured(sandbox, policy.folders):
        warn(warning)
    _import_nothing_from_the_project()
    rules = _rules(location, policy, lambda: sandbox.folders)
    redactor, project_secrets = setup.secrets(sandbox)
    gate = Gate(
        additions.handler,
        policy=policy.mode,
        project=location.root,
        rules=rules,
        secrets=redactor,
        secret_guard=project_secrets,
        denials=Denials(location.repository_folder, warn),
        folders=lambda: sandbox.folders,
    )
    agent = _new_agent(model, gate, models, config)
    agent.effort = _first_effort(model, config, resumed)
    if additions.strict_limits:
        _make_limits_strict(agent, setup)

    key_refresher = KeyRefresher(location.profile, environment, agent, models)
    extensions = [key_refresher, project_secrets, *additions.extensions]
    context = ExtensionContext(agent, models, sandbox, redactor)
    toolset = build_toolset(setup, warn, context, replace(additions, extensions=extensions))
    for warning in toolset.typos():
        warn(warning)
    # The user's own `!commands` and file search run outside the sandbox.
    own_tools = user_tools(location.cwd, environment.for_children, environment.key_variables)
    environment.export_network_settings()

    checkpoints = location.checkpoints(sandbox)
    toolset.extensions += _head_start(config, agent, toolset, checkpoints, additions)
    session = Session(
        agent,
        archive=location.archive,
        resumed=resumed,
        models=models,
        user_tools=own_tools,
        read_pdf=partial(pdf_text, environment=environment.for_children),
        cwd=location.cwd,
        toolset=toolset,
        hosts=location.host_answers(),
        checkpoints=checkpoints,
    )
    try:
        await toolset.change_policy(policy.mode)
    except ConfigError as error:
        if not _is_stored_scoped(config):
            raise
        if not additions.asks_without_sandbox:
            raise ConfigError(f"{error} Or give --policy standard.") from None
        await session.change_policy("standard")
        warn(f"{error} This time the policy is standard, which asks before each call.")
    project = next(each for each in toolset.extensions if isinstance(each, ProjectSettings))
    project.change_session_policy = session.change_policy
    planning = next(each for each in toolset.extensions if isinstance(each, Planning))
    instructions = next(each for each in toolset.extensions if isinstance(each, Instructions))
    system = "\n\n".join([agent.system, instructions.instructions(agent.context.window)])
    return WiredSession(
        session, config, sandbox, planning, system.rstrip(), agent, toolset, location
    )


def _head_start(
    config: Config,
    agent: Agent,
    toolset: Toolset,
    checkpoints: GitCheckpoints,
    additions: Additions,
) -> list[HeadStart]:
    if not config[KernelSettings].start_early:
        return []
    head_start = HeadStart(
        agent,
        toolset,
        checkpoints,
        at_terminal=additions.at_terminal,
        load_for_calls=additions.load_for_calls,
    )
    return [head_start]


def _import_nothing_from_the_project() -> None:
    """With `PYTHONPATH=.`, a module that the agent writes would take the place of one of ours."""
    ours = {Path(folder).parent for folder in generalist.__path__}
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    # After `-C`, a relative entry still means what it did where Python started.
    for start, entry in product(("", os.environ.get("OLDPWD", "")), entries):
        folder = Path(start, entry).absolute()
        if folder not in ours and way_into_writable(folder) and str(folder) in sys.path:
            sys.path.remove(str(folder))


def _is_stored_scoped(config: Config) -> bool:
    """Whether `scoped` is the user's usual policy, and was not asked for by this command."""
    is_stored = config.origin("policy", "mode").kind in ("file", "project", "env file")
    return is_stored and config[PolicySettings].mode == "scoped"


def _new_agent(model: Model, gate: Gate, models: ModelOpener, config: Config) -> Agent:
    settings = config.agent
    provider = model.provider
    agent = Agent(
        provider,
        gate=gate,
        max_tokens=settings.max_tokens,
        budget=settings.budget,
        fallbacks=[
            partial(models.open_named, name, provider.name) for name in settings.fallback_models
        ],
        price=partial(estimate_cost, settings=config.providers),
    )
    agent.use(model)
    return agent


def _make_limits_strict(agent: Agent, setup: Setup) -> None:
    _, environment, config = setup
    name = agent.provider.name
    model = agent.provider.model
    if agent.budget.dollars and not may_have_cost(
        name, model, config.providers, environment.merged
    ):
        raise UsageError(
            f"No price is known for {model} on {name}, so a limit on cost cannot hold. "
            f"State its US dollars for a million tokens under [providers.{name}.prices] in "
            f'config.toml, as in "{model}" = {{ input = 3, output = 15 }}, '
            "or use --max-turns or --timeout."
        )
    if config.origin("agent", "max_iterations").kind == "flag":
        agent.budget = replace(agent.budget, wrap_up=False)


def _last_model(resumed: Resumed | None) -> ModelChosen | None:
    entries = reversed(resumed.entries) if resumed else ()
    return next((entry for entry in entries if isinstance(entry, ModelChosen)), None)


def _first_effort(model: Model, config: Config, resumed: Resumed | None) -> Effort | None:
    """A conversation keeps its effort with its model, since a change would lose the cache."""
    last = _last_model(resumed)
    is_overridden = config.origin("agent", "effort").kind not in ("default", "file", "project")
    if last is None or is_overridden or last.model != model.provider.model:
        return config.agent.effort
    return last.effort or config.agent.effort


def _rules(
    location: ProjectLocation, policy: PolicySettings, folders: Callable[[], Sequence[Path]]
) -> Rules:
    """In a worktree, what is denied in the checkouts that it comes from is denied too."""
    checkout, *worktrees = [*originals_of(location.root), location.root]
    rules = Rules(policy.allow, policy.deny, project=checkout, cwd=location.cwd, folders=folders)
    for worktree in worktrees:
        rules = rules.for_worktree(worktree, location.cwd)
    return rules


def _first_model(models: ModelOpener, config: Config, resumed: Resumed | None) -> Model:
    """A conversation keeps its model, unless a flag or a variable chooses another."""
    last = _last_model(resumed)
    if last is None or config.model_is_overridden:
        return models.open_default()
    stays_fenced = last.tool_format == "fenced" and models.may_choose_format
    try:
        return models.open(last.provider, last.model, fenced=stays_fenced)
    except ConfigError as error:
        raise type(error)(
            f"{error} This conversation was on {last.provider}; --provider moves it to another."
        ) from None
