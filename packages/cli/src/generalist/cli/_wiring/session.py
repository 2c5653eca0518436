"""Putting a session together from the other packages."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from generalist.cli._arguments import Options
from generalist.cli._config.profile import Environment
from generalist.cli._config.settings import Config, load_config
from generalist.cli._console.process import without_collecting
from generalist.cli._wiring.denials import Denials
from generalist.cli._wiring.keys import FreshKeys
from generalist.cli._wiring.models import Models, absent_model
from generalist.cli._wiring.setup import Place
from generalist.cli._wiring.toolset import Additions, equip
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
)
from generalist.core._internal import AgentSettings, ModelChosen, PolicySettings
from generalist.gateway import Planning, SessionSettings
from generalist.providers import estimate_cost
from generalist.tools import Sandbox, builtin_tools
from generalist.tools._internal import Skills, SkillSettings


@dataclass(frozen=True)
class Assembled:
    session: Session
    agent: Agent
    config: Config
    sandbox: Sandbox
    is_first: bool
    """No conversation has been stored in this profile yet."""
    planning: Planning


class Setup(NamedTuple):
    place: Place
    environment: Environment
    config: Config


def read_setup(
    options: Options,
    warn: Callable[[str], None],
    cwd: Path | None = None,
    seat: SessionSettings | None = None,
) -> Setup:
    place = Place.find(options, warn, cwd)
    environment = place.profile.read_environment()
    config = load_config(place.profile, environment, options, warn, seat)
    keys = environment.key_variables | config.key_variables
    environment = replace(environment, key_variables=keys, other_secrets=config.secrets)
    if seat and seat.environment is not None:
        environment = environment.borrowing(seat.environment)
    return Setup(place, environment, config)


async def assemble(options: Options, warn: Callable[[str], None], *, recover: bool) -> Assembled:
    """With `recover`, take up unfinished work unless the options name a conversation."""
    setup = read_setup(options, warn)
    with without_collecting():
        return await put_together(setup, _resume(setup.place.archive, options, warn, recover), warn)


async def put_together(
    setup: Setup,
    resuming: Awaitable[Resumed | None] | None,
    warn: Callable[[str], None],
    additions: Additions | None = None,
    *,
    needs_model: bool = True,
) -> Assembled:
    """Unless it `needs_model`, a model that cannot be opened is an error only once it is asked."""
    async with AsyncExitStack() as on_failure:
        on_failure.push_async_callback(setup.place.archive.aclose)
        if resumed := await resuming if resuming else None:
            on_failure.push_async_callback(resumed.journal.aclose, recover=True)
        assembled = await _wire(setup, resumed, warn, additions, needs_model)
        on_failure.pop_all()
    return assembled


async def _resume(
    archive: Archive, options: Options, warn: Callable[[str], None], recover: bool
) -> Resumed | None:
    if options.resume is not None:
        return await archive.resume(options.resume)
    if not options.continue_latest:
        return await _recover(archive) if recover else None
    try:
        return await archive.resume("autosave")
    except NotStored:
        warn("There is no conversation to continue here, so this is a new one.")
        return None


async def _recover(archive: Archive) -> Resumed | None:
    resumed = await archive.recover()
    if resumed and not sys.stdin.isatty() and Conversation(resumed.entries).ends_in_denial:
        # A piped prompt would resume work that the user has said no to.
        await resumed.journal.aclose(recover=True)
        return None
    return resumed


async def _wire(
    setup: Setup,
    resumed: Resumed | None,
    warn: Callable[[str], None],
    additions: Additions | None,
    needs_model: bool,
) -> Assembled:
    place, environment, config = setup
    settings = config.agent
    cwd = place.cwd
    models = Models(config, environment, place, warn)
    try:
        model = _first_model(models, config, resumed)
    except ConfigError as error:
        if needs_model:
            raise
        model = absent_model(str(error), settings)
    is_first = not (place.profile.folder / "history").exists()
    policy = config[PolicySettings]
    rules = Rules(policy.allow, policy.deny, project=place.root, cwd=cwd)
    skills = Skills(place.surroundings(environment), place.root, config[SkillSettings])
    sandbox = place.sandbox(policy.hide, skills.folders())
    # The user's own `!commands` and file search have no fence.
    own_tools = builtin_tools(cwd, environment=environment.for_children)
    fresh_keys = FreshKeys(place.profile, environment, lambda: agent, models.reopen)
    redactor, project_secrets = place.secrets(environment, sandbox)
    additions = additions or Additions()
    toolset = equip(
        config,
        place,
        environment,
        warn,
        lambda: agent,
        lambda name: models.open_named(name, agent.provider.name),
        sandbox,
        replace(additions, extensions=[fresh_keys, project_secrets, *additions.extensions]),
        redactor,
    )
    for warning in toolset.typos():
        warn(warning)
    environment.export_network_settings()  # after the tools have taken their copy
    agent: Agent = Agent(
        model.provider,
        gate=Gate(
            additions.handler,
            policy=policy.mode,
            project=place.root,
            rules=rules,
            secrets=redactor,
            secret_guard=project_secrets,
            denials=Denials(place.desk, warn),
        ),
        max_tokens=settings.max_tokens,
        budget=settings.budget,
        effort=settings.effort,
        fallbacks=[
            partial(models.open_named, name, model.provider.name)
            for name in settings.fallback_models
        ],
        price=estimate_cost,
    )
    agent.use(model)
    session = Session(
        agent,
        archive=place.archive,
        resumed=resumed,
        models=models,
        user_tools=own_tools,
        cwd=cwd,
        toolset=toolset,
        checkpoints=place.checkpoints(),
    )
    await toolset.change_policy(policy.mode)
    planning = next(each for each in toolset.extensions if isinstance(each, Planning))
    return Assembled(session, agent, config, sandbox, is_first, planning)


def _first_model(models: Models, config: Config, resumed: Resumed | None) -> Model:
    """A conversation keeps its model, unless a flag or a variable chooses another."""
    settings = config.agent
    entries = reversed(resumed.entries) if resumed else ()
    last = next((entry for entry in entries if isinstance(entry, ModelChosen)), None)
    if last is None or config.model_is_overridden:
        return models.open(settings.provider, settings.model)
    try:
        return models.open(last.provider, last.model, fenced=_stays_fenced(last, settings))
    except ConfigError as error:
        raise type(error)(
            f"{error} This conversation was on {last.provider}; --provider moves it to another."
        ) from None


def _stays_fenced(last: ModelChosen, settings: AgentSettings) -> bool:
    chosen = "tool_format" in settings.model_fields_set
    return last.tool_format == "fenced" and settings.code_mode and not chosen
