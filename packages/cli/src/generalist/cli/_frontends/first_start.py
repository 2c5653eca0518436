"""With no provider ready, offering what is really there."""

from collections.abc import Mapping

from generalist.cli._arguments import Options
from generalist.cli._config.keys import NOT_A_KEY, key_in
from generalist.cli._config.profile import Profile
from generalist.cli._config.writing import remember_model, remember_variable
from generalist.core import ChoiceAsked, ConfigError, Option, TextAsked
from generalist.inference_mlx import EmbeddedProvider
from generalist.providers import KEYED_VENDORS, find_local_models, suggested_models
from generalist.providers._internal import LOCAL_URL
from generalist.tui import TuiSettings, ask_at_start


async def offer_providers(options: Options, settings: TuiSettings) -> bool:
    """Have the user choose, and put the choice in `options`. Returns false if they leave."""
    profile = Profile.find()
    problem = ""
    while True:
        variables = profile.read_environment().merged
        local = await find_local_models(variables)
        engine, about_engine = _engine_offer(variables)
        offers = _offers(variables, local, engine)
        question = ChoiceAsked(0, "Which model would you like to use?", offers)
        note = ("" if local else "No local server answers. ") + about_engine
        answer = await ask_at_start(question, note=problem or note, settings=settings)
        if answer is None:
            return False
        try:
            choice = await _act_on(answer, profile, settings)
        except ConfigError as error:
            problem = str(error)
            continue
        if choice:
            if choice[1] or (options.provider or "").lower() != choice[0]:
                options.model = choice[1] or None
            options.provider = choice[0]
            options.gemini = False
            return True
        problem = ""


def _engine_offer(variables: Mapping[str, str]) -> tuple[list[Option], str]:
    try:
        engine = EmbeddedProvider(environment=variables)
    except ConfigError as error:
        return [], str(error)
    name = engine.model.rpartition("/")[2]
    offer = Option("embedded  ", f"{name}, on this machine, with no key")
    return [offer], f"{name} is {engine.reason}"


def _offers(
    variables: Mapping[str, str], local: list[tuple[str, str]], engine: list[Option]
) -> tuple[Option, ...]:
    ready = {
        name: model
        for name, model in reversed(suggested_models(variables))
        if name in KEYED_VENDORS
    }
    return (
        *(
            Option(f"use {n} {m}", f"{m}, with the {KEYED_VENDORS[n][0]} key found")
            for n, m in ready.items()
        ),
        *(Option(f"local {url} {m}", f"{m}, on {url.split('/')[2]}") for url, m in local),
        *engine,
        *(
            Option(f"key {n} ", f"Paste a key for {v[0]}")
            for n, v in KEYED_VENDORS.items()
            if n not in ready
        ),
        Option("again  ", "Look for a local server again"),
    )


async def _act_on(answer: str, profile: Profile, settings: TuiSettings) -> tuple[str, str] | None:
    action, where, model = answer.split(" ", 2)
    if action == "key":
        return (where, "") if await _take_key(where, profile, settings) else None
    if action == "embedded":
        remember_model(profile, "embedded", None)
        return "embedded", ""
    if action == "local":
        if where != LOCAL_URL:
            remember_variable(profile, "OPENAI_BASE_URL", where)
        remember_model(profile, "local", model)
        return "local", model
    return (where, model) if action == "use" else None


async def _take_key(provider: str, profile: Profile, settings: TuiSettings) -> bool:
    vendor, variable = KEYED_VENDORS[provider]
    note = f"It is kept in {profile.env_file}, which only you can read."
    question = TextAsked(0, f"Paste your {vendor} key")
    while pasted := await ask_at_start(question, note=note, secret=True, settings=settings):
        if key := key_in(pasted):
            remember_variable(profile, variable, key)
            return True
        note = NOT_A_KEY
    return False
