"""The first start: with no provider ready, offering those that are really there."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, Protocol

from generalist.cli._config.keys import NOT_A_KEY, key_in, with_commands
from generalist.cli._config.options import Options
from generalist.cli._config.profile import Profile
from generalist.cli._config.settings import Warn, ignore_warning
from generalist.cli._config.sign_ins import CHATGPT, stored_credentials
from generalist.cli._config.writing import remember_model, remember_variable
from generalist.cli._console.asking import say
from generalist.cli._console.prompter import TerminalPrompter
from generalist.cli._wiring.connecting import SIGN_IN_LABELS, Connector, Way, make_plan_the_default
from generalist.cli._wiring.setup import read_setup
from generalist.core import ChoiceAsked, ConfigError, GeneralistError, Option, TextAsked
from generalist.inference_mlx import EmbeddedProvider
from generalist.providers import KEYED_VENDORS, Credential, find_local_models, suggested_models
from generalist.providers._internal import LOCAL_URL
from generalist.tui import TuiSettings, ask_at_start


class _Offer(NamedTuple):
    """One row of the list that the user chooses from."""

    action: Literal["use key", "use server", "use engine", "sign in", "paste key", "look again"]
    label: str
    provider: str = ""
    model: str = ""
    url: str = ""


class _Ask(Protocol):
    """Asks one question, and gives the option's value or the text, or `None` if the user leaves."""

    async def __call__(
        self, question: ChoiceAsked | TextAsked, *, note: str, secret: bool = False
    ) -> str | None: ...


async def offer_providers(
    options: Options,
    dashboard: TuiSettings | None,
    warn: Warn,
    make_way: Callable[[], Awaitable[None]] | None = None,
) -> Options | None:
    """Have the user choose. Returns `options` with the choice, or `None` if they leave.

    With no settings for the `dashboard`, the questions are plain lines. What is given to `warn`
    is shown once the session has started. `make_way` frees the terminal, just before a question.
    """
    ask: _Ask = partial(ask_at_start, settings=dashboard) if dashboard else _ask_in_lines
    profile = Profile.find()
    problem = ""
    while True:
        variables = profile.read_environment().merged
        local = await find_local_models(variables)
        engine, note = _engine_offer(variables)
        if not local:
            note = f"No local server answers. {note}"
        offers = _command_offers(options)
        with_command = {offer.provider for offer in offers}
        others = _offers(variables, stored_credentials(profile), local, engine)
        offers += (offer for offer in others if offer.provider not in with_command)
        choices = tuple(Option(str(index), offer.label) for index, offer in enumerate(offers))
        question = ChoiceAsked(0, "Which model would you like to use?", choices)
        if make_way:
            await make_way()
        answer = await ask(question, note=problem or note)
        if answer is None:
            return None
        offer = offers[int(answer)]
        try:
            if offer.action == "sign in":
                await _sign_in(offer, options, warn)
                return _with_choice(options, offer)
            if await _accept(offer, profile, ask):
                return _with_choice(options, offer)
            problem = ""
        except GeneralistError as error:
            problem = str(error)


async def _ask_in_lines(
    question: ChoiceAsked | TextAsked, *, note: str, secret: bool = False
) -> str | None:
    prompter = TerminalPrompter()
    say(f"\n{note}")
    if isinstance(question, TextAsked):
        return await prompter.read(question.title, is_hidden=secret, is_pasted=True)
    values = {option.label: option.value for option in question.options}
    label = await prompter.choose(question.title, list(values))
    return None if label is None else values[label]


def _engine_offer(variables: Mapping[str, str]) -> tuple[_Offer | None, str]:
    """The offer of the embedded engine, and a note on its model or on why it cannot run."""
    try:
        engine = EmbeddedProvider(environment=variables)
    except ConfigError as error:
        return None, str(error)
    name = engine.model.rpartition("/")[2]
    offer = _Offer("use engine", f"{name}, on this machine, with no key", "embedded")
    return offer, f"generalist can run {name} itself. That is {engine.reason}"


def _command_offers(options: Options) -> list[_Offer]:
    """The providers with an `api_key_command`, which are ready whatever variables are set."""
    config = read_setup(options, ignore_warning).config
    return [
        _Offer("use key", f"{provider}, with the key from its command", provider)
        for provider in with_commands(config)
    ]


def _offers(
    variables: Mapping[str, str],
    credentials: Mapping[str, Credential],
    local: Sequence[tuple[str, str]],
    engine: _Offer | None,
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
    if CHATGPT in credentials:
        offers.append(_Offer("use key", "Your ChatGPT plan, which is signed in", CHATGPT))
    for url, model in local:
        host = url.split("/")[2]
        offers.append(_Offer("use server", f"{model}, on {host}", "local", model, url))
    if engine:
        offers.append(engine)
    for provider, label in SIGN_IN_LABELS.items():
        if provider not in ready and provider not in credentials:
            offers.append(_Offer("sign in", label, provider))
    for provider, (vendor, _) in KEYED_VENDORS.items():
        if provider not in ready:
            offers.append(_Offer("paste key", f"Paste a key for {vendor}", provider))
    offers.append(_Offer("look again", "Look for a local server again"))
    return offers


async def _accept(offer: _Offer, profile: Profile, ask: _Ask) -> bool:
    """Store what the offer needs. Returns whether the session can now start."""
    match offer.action:
        case "look again":
            return False
        case "paste key":
            return await _take_key(offer.provider, profile, ask)
        case "use engine":
            remember_model(profile, offer.provider, None)
        case "use server":
            if offer.url != LOCAL_URL:
                remember_variable(profile, "OPENAI_BASE_URL", offer.url)
            remember_model(profile, offer.provider, offer.model)
    return True


async def _sign_in(offer: _Offer, options: Options, warn: Warn) -> None:
    """It is done in plain lines, where the terminal lets a long address be clicked or copied."""
    setup = read_setup(options, ignore_warning)
    setup.environment.export_network_settings()
    way = Way(offer.provider, offer.label, is_sign_in=True)
    done = await Connector(setup, TerminalPrompter()).connect(way)
    if offer.provider != CHATGPT:
        say(done)
    else:
        warn(done)  # It says that the plan is used, which the dashboard must not cover up.
        make_plan_the_default(setup)


def _with_choice(options: Options, offer: _Offer) -> Options:
    """A `--model` is kept if it was meant for the provider that now has its key."""
    model = offer.model or None
    if model is None and (options.provider or "").lower() == offer.provider:
        model = options.model
    return replace(options, provider=offer.provider, model=model, gemini=False)


async def _take_key(provider: str, profile: Profile, ask: _Ask) -> bool:
    vendor, variable = KEYED_VENDORS[provider]
    note = f"It is kept in {profile.env_file}, which only you can read."
    question = TextAsked(0, f"Paste your {vendor} key")
    while pasted := await ask(question, note=note, secret=True):
        if key := key_in(pasted):
            remember_variable(profile, variable, key)
            return True
        note = NOT_A_KEY
    return False
