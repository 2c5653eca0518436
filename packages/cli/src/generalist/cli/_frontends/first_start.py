"""The first start: with no provider ready, offering those that are really there."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from generalist.cli._config.keys import NOT_A_KEY, key_in
from generalist.cli._config.options import Options
from generalist.cli._config.profile import Profile
from generalist.cli._config.writing import remember_model, remember_variable
from generalist.core import ChoiceAsked, ConfigError, Option, TextAsked
from generalist.inference_mlx import EmbeddedProvider
from generalist.providers import KEYED_VENDORS, find_local_models, suggested_models
from generalist.providers._internal import LOCAL_URL
from generalist.tui import TuiSettings, ask_at_start


class _Offer(NamedTuple):
    """One row of the list that the user chooses from."""

    action: Literal["use key", "use server", "use engine", "paste key", "look again"]
    label: str
    provider: str = ""
    model: str = ""
    url: str = ""


async def offer_providers(options: Options, settings: TuiSettings) -> Options | None:
    """Have the user choose. Returns `options` with the choice, or `None` if they leave."""
    profile = Profile.find()
    problem = ""
    while True:
        variables = profile.read_environment().merged
        local = await find_local_models(variables)
        engine, note = _engine_offer(variables)
        if not local:
            note = f"No local server answers. {note}"
        offers = _offers(variables, local, engine)
        choices = tuple(Option(str(index), offer.label) for index, offer in enumerate(offers))
        question = ChoiceAsked(0, "Which model would you like to use?", choices)
        answer = await ask_at_start(question, note=problem or note, settings=settings)
        if answer is None:
            return None
        offer = offers[int(answer)]
        try:
            if await _accept(offer, profile, settings):
                return _with_choice(options, offer)
            problem = ""
        except ConfigError as error:
            problem = str(error)


def _engine_offer(variables: Mapping[str, str]) -> tuple[_Offer | None, str]:
    """The offer of the embedded engine, and a note on its model or on why it cannot run."""
    try:
        engine = EmbeddedProvider(environment=variables)
    except ConfigError as error:
        return None, str(error)
    name = engine.model.rpartition("/")[2]
    offer = _Offer("use engine", f"{name}, on this machine, with no key", "embedded")
    return offer, f"{name} is {engine.reason}"


def _offers(
    variables: Mapping[str, str], local: Sequence[tuple[str, str]], engine: _Offer | None
) -> list[_Offer]:
    # Reversed, so that each vendor ends up with the first model that is suggested for it.
    ready = {
        provider: model
        for provider, model in reversed(suggested_models(variables))
        if provider in KEYED_VENDORS
    }
    offers = []
    for provider, model in ready.items():
        vendor, _ = KEYED_VENDORS[provider]
        offers.append(_Offer("use key", f"{model}, with the {vendor} key found", provider, model))
    for url, model in local:
        host = url.split("/")[2]
        offers.append(_Offer("use server", f"{model}, on {host}", "local", model, url))
    if engine:
        offers.append(engine)
    for provider, (vendor, _) in KEYED_VENDORS.items():
        if provider not in ready:
            offers.append(_Offer("paste key", f"Paste a key for {vendor}", provider))
    offers.append(_Offer("look again", "Look for a local server again"))
    return offers


async def _accept(offer: _Offer, profile: Profile, settings: TuiSettings) -> bool:
    """Store what the offer needs. Returns whether the session can now start."""
    match offer.action:
        case "look again":
            return False
        case "paste key":
            return await _take_key(offer.provider, profile, settings)
        case "use engine":
            remember_model(profile, offer.provider, None)
        case "use server":
            if offer.url != LOCAL_URL:
                remember_variable(profile, "OPENAI_BASE_URL", offer.url)
            remember_model(profile, offer.provider, offer.model)
    return True


def _with_choice(options: Options, offer: _Offer) -> Options:
    """A `--model` is kept if it was meant for the provider that now has its key."""
    model = offer.model or None
    if model is None and (options.provider or "").lower() == offer.provider:
        model = options.model
    return replace(options, provider=offer.provider, model=model, gemini=False)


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
