"""`generalist setup`. Each step asks and adds to a plan, which is carried out only at the end."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field

from generalist.archive import Memory
from generalist.archive._internal import MemorySettings
from generalist.cli._arguments import Options
from generalist.cli._commands.channel import fill_in, introduce
from generalist.cli._config.keys import NOT_A_KEY, if_exported, key_in, keyed_providers
from generalist.cli._config.profile import Environment
from generalist.cli._config.settings import Config, load_config
from generalist.cli._config.writing import remember_variable, set_settings
from generalist.cli._console import exit_status
from generalist.cli._console.asking import Abandoned, agree, ask, ask_secret, choose, refuse, say
from generalist.cli._console.output import complain
from generalist.cli._wiring.session import read_setup
from generalist.cli._wiring.setup import Place
from generalist.core import (
    GeneralistError,
    MissingKey,
    Provider,
    ProviderError,
    Redactor,
    Request,
    UserMessage,
)
from generalist.core._internal import PolicySettings, Secret
from generalist.gateway import CHANNELS
from generalist.inference_mlx import EmbeddedProvider
from generalist.providers import PROVIDER_NAMES, open_provider, suggested_models

_POLICIES = {
    "standard": "ask before anything is run or changed",
    "scoped": "work unasked in a sandbox, inside the project",
    "lockdown": "the same, but read-only",
    "yolo": "never ask, with no sandbox",
}


@dataclass
class Plan:
    place: Place
    environment: Environment
    config: Config
    """What the file and the flags say. A variable is no default, for it would become lasting."""
    settings: dict[tuple[str, ...], object] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    actions: list[Callable[[], None]] = field(default_factory=list)

    @property
    def variables(self) -> dict[str, str]:
        return self.environment.merged | self.keys


def run(options: Options) -> int:
    place, environment, _ = read_setup(options, complain)
    environment.export_network_settings()
    config = load_config(place.profile, Environment({}, {}), options, lambda warning: None)
    plan = Plan(place, environment, config)
    say("Enter keeps what is in brackets. Nothing is saved before the last answer.")
    for step in (_model, _policy, _memory, _channel):
        say()
        step(plan)
    _carry_out(plan)
    return exit_status.DONE


def _model(plan: Plan) -> None:
    agent = plan.config.agent
    current = provider = (agent.provider or "").lower() or _first_ready(plan)
    while True:
        provider = choose("Provider", _providers(plan), provider)
        plan.keys.pop(variable := keyed_providers(plan.config).get(provider, ""), None)
        if variable:
            _key(plan, variable)
        model = ask("Model", (provider == current and agent.model) or _usual_model(plan, provider))
        if provider == EmbeddedProvider.name or _is_accepted(plan, provider, model):
            break
        plan.keys.pop(variable, None)
    plan.settings[("agent", "provider")] = provider
    plan.settings[("agent", "model")] = model or None


def _providers(plan: Plan) -> dict[str, str]:
    keyed = keyed_providers(plan.config)
    servers = sorted({*PROVIDER_NAMES, *plan.config.providers} - keyed.keys())
    return {
        **{n: "key found" if v in plan.variables else "needs a key" for n, v in keyed.items()},
        **dict.fromkeys(servers, "a server of your own"),
        EmbeddedProvider.name: "in this process, downloaded when it is first used",
    }


def _first_ready(plan: Plan) -> str:
    try:
        return open_provider(None, None, plan.variables, plan.config.providers).name
    except MissingKey:
        return next(iter(_providers(plan)))


def _key(plan: Plan, variable: str) -> None:
    keeping = ", or Enter to keep it" if variable in plan.variables else ""
    while pasted := ask_secret(f"{variable} (it stays hidden{keeping})"):
        if key := key_in(pasted):
            plan.keys[variable] = key
            return
        refuse(NOT_A_KEY)


def _usual_model(plan: Plan, provider: str) -> str:
    pairs = suggested_models(plan.variables, plan.config.providers)
    return next((model for owner, model in pairs if owner == provider), "")


def _is_accepted(plan: Plan, provider: str, model: str) -> bool:
    say("Making a test call...")
    try:
        opened = open_provider(provider, model, plan.variables, plan.config.providers)
        asyncio.run(try_model(opened))
    except GeneralistError as error:
        secrets = [*plan.environment.secrets, *map(Secret, plan.keys.values())]
        refuse(Redactor(secrets).mask(f"The test call failed. {error}"))
        return agree("Keep these choices anyway?", default=False)
    say(f"{opened.model} answers.")
    return True


def _policy(plan: Plan) -> None:
    plan.settings[("policy", "mode")] = choose(
        "Policy", _POLICIES, plan.config[PolicySettings].mode
    )


def _memory(plan: Plan) -> None:
    def memory() -> Memory:
        return Memory(plan.place.profile.folder, plan.place.scope, plan.config[MemorySettings])

    async def is_capturing() -> bool:
        async with aclosing(memory()) as opened:
            return (await opened.status()).capturing

    async def set_capture() -> None:
        async with aclosing(memory()) as opened:
            await opened.set_capture(wanted)

    say("Memory keeps prompts and answers on this machine. The agent asks before it searches.")
    before = asyncio.run(is_capturing())
    wanted = agree("Remember conversations in this scope?", default=before)
    if wanted != before:
        plan.actions.append(lambda: asyncio.run(set_capture()))


def _channel(plan: Plan) -> None:
    say("The agent can also be reached through a chat.")
    try:
        name = choose("Channel", dict.fromkeys(("none", *CHANNELS), ""), "none")
    except Abandoned:
        if sys.stdin.isatty():
            raise
        return  # A script's answers may end before this question.
    if name != "none":
        settings, keys = fill_in(name, {}, plan.config, plan.variables)
        plan.settings |= settings
        plan.keys |= keys
        plan.actions.append(lambda: introduce(name, settings))


def _carry_out(plan: Plan) -> None:
    profile = plan.place.profile
    set_settings(profile, plan.settings)
    for variable, key in plan.keys.items():
        remember_variable(profile, variable, key)
        if warning := if_exported(variable, key):
            complain(warning)
    for action in plan.actions:
        action()
    print(f"Saved to {profile.config_file}. Run `generalist` to start.")
    config = load_config(profile, plan.environment, Options(), lambda warning: None)
    for source in config.sources.values():
        if source.name:
            complain(f"{source.name} is set, and outranks what you chose.")


_SECONDS = 120
_REQUEST = Request("Answer in one word.", (UserMessage("Say OK."),), max_tokens=256)


async def try_model(provider: Provider) -> None:
    """Closes the provider. Raises `ProviderError`."""
    try:
        async with (
            aclosing(provider),
            asyncio.timeout(_SECONDS),
            aclosing(provider.stream(_REQUEST)) as reply,
        ):
            async for _ in reply:
                pass
    except TimeoutError:
        raise ProviderError(f"{provider.name} did not answer in {_SECONDS} seconds.") from None
