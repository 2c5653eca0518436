"""`generalist channel`."""

import asyncio
import base64
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import TypeVar

from generalist.cli._arguments import Options, UsageError
from generalist.cli._config.names import Name, read_name, read_value
from generalist.cli._config.settings import Config
from generalist.cli._config.writing import remember_variable, set_settings
from generalist.cli._console import exit_status
from generalist.cli._console.asking import ask, ask_secret, refuse, say
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.gateway import jobs_if_any, open_gateway
from generalist.cli._wiring.session import Setup, read_setup
from generalist.core import ConfigError, NotStored
from generalist.core._internal import one_line
from generalist.gateway import CHANNELS, Gateway

Settings = dict[tuple[str, ...], object]


def fill_in(
    name: str, given: Settings, config: Config, variables: Mapping[str, str]
) -> tuple[Settings, dict[str, str]]:
    """The settings to write, `given` among them, and the keys to store."""
    kind = CHANNELS[name]
    settings = dict(given)
    current = config[kind.settings]
    for key in kind.required:
        if not getattr(current, key) and (path := ("channels", name, key)) not in settings:
            settings[path] = _new_secret() if key == "secret" else _setting(name, key)
    if name not in config.channels and not settings:
        settings["channels", name, "allow"] = []  # A section that sets nothing is off.
    return settings, {key: _key(key) for key in kind.keys if key not in variables}


def _setting(channel: str, key: str) -> object:
    say(CHANNELS[channel].settings.model_fields[key].description or "")
    while True:
        try:
            if answer := ask(key):
                return read_value(Name(f"channels.{channel}", key), answer)
            refuse(f"{channel} needs {key}.")
        except ConfigError as error:
            refuse(str(error))


def _key(variable: str) -> str:
    while not (key := ask_secret(f"{variable} (it stays hidden)")):
        refuse(f"It needs {variable}. docs/channels.md says where to get that.")
    return key


def _new_secret() -> str:
    return f"whsec_{base64.b64encode(os.urandom(24)).decode()}"


_T = TypeVar("_T")
_SHORTEST_SECRET = 24


def list_channels(options: Options) -> int:
    setup = read_setup(options, complain)

    async def describe(gateway: Gateway) -> list[dict[str, object]]:
        rows: list[dict[str, object]] = []
        for name, settings in setup.config.channels.items():
            allowed = [*getattr(settings, "allow", ())]
            paired = await gateway.pairing(name).senders()
            problem = CHANNELS[name].problem(settings, setup.environment.merged)
            if settings.seat and settings.seat.lower() not in setup.config.seats:
                problem = f"Its seat is not defined. Add [seats.{settings.seat}]."
            folders = await gateway.folders(name)
            private = {sender: str(folder) for sender, folder in folders.items() if folder}
            names = (f"{each} (private folder)" if each in private else each for each in folders)
            who = ", ".join(names) or "nobody yet"
            rows.append(
                {
                    "name": name,
                    "ready": not problem,
                    "seat": settings.seat,
                    "allowed": allowed,
                    "paired": paired,
                    "private": private,
                    "detail": problem or f"for {'the secret' if name == 'webhook' else who}",
                }
            )
        return rows

    empty = f"There are no channels. `generalist channel add` takes {', '.join(CHANNELS)}."
    print_rows(options, _with_gateway(setup, describe), "name", "detail", empty=empty)
    return exit_status.DONE


def add(options: Options) -> int:
    name, words = _channel(options, most=None)
    place, environment, config = read_setup(options, complain)
    settings, keys = fill_in(name, _given(name, words), config, environment.merged)
    set_settings(place.profile, settings)
    for variable, key in keys.items():
        remember_variable(place.profile, variable, key)
    introduce(name, settings)
    return exit_status.DONE


def introduce(name: str, written: Settings) -> None:
    """Say what comes next for a channel that has just been saved."""
    setup = read_setup(Options(), lambda warning: None)
    settings = setup.config.channels[name]
    print(f"{name} is saved. `generalist gateway start`, in a project's folder, connects it.")
    if secret := written.get(("channels", name, "secret")):
        print(f"Sign each request with {secret}")
        if len(str(secret)) < _SHORTEST_SECRET:
            complain("That secret is short enough to guess. Leave it out, and one is made.")
    if getattr(settings, "allow", None) == ():
        _print_code(setup, name)
    if problem := CHANNELS[name].problem(settings, setup.environment.merged):
        complain(problem)


def pair(options: Options) -> int:
    name, _ = _channel(options, most=0)
    setup = _setup_with(name, options)
    if name == "webhook":
        raise UsageError("A webhook needs no pairing: its secret is the credential.")
    _print_code(setup, name)
    return exit_status.DONE


def test(options: Options) -> int:
    name, words = _channel(options, most=1)
    setup = _setup_with(name, options)
    chat = CHANNELS[name].plain_id("".join(words))
    setup.environment.export_network_settings()
    identity = _with_gateway(setup, lambda gateway: gateway.test(name, chat))
    print(one_line(f"{name} works, {identity}.", 200))
    return exit_status.DONE


def remove(options: Options) -> int:
    name, words = _channel(options, most=1)
    setup = _setup_with(name, options)
    sender = CHANNELS[name].plain_id("".join(words))
    if words and not sender:
        raise UsageError("That is not a sender's id. `generalist channel list` shows them.")
    outcome = _remove_sender(setup, name, sender) if sender else _remove_channel(setup, name)
    _stop_departed(setup)
    print(outcome)
    return exit_status.DONE


def _remove_channel(setup: Setup, name: str) -> str:
    set_settings(setup.place.profile, {("channels", name): None})
    _with_gateway(setup, lambda gateway: gateway.pairing(name).unpair(None))
    for variable in CHANNELS[name].keys:
        remember_variable(setup.place.profile, variable, None)
    return f"{name} is removed. If the gateway is running, restart it to disconnect it."


def _remove_sender(setup: Setup, name: str, sender: str) -> str:
    async def unpair(gateway: Gateway) -> bool:
        await gateway.folders(name)  # Places are settled first, so that nobody inherits this one.
        return await gateway.pairing(name).unpair(sender)

    was_paired = _with_gateway(setup, unpair)
    allowed = getattr(setup.config.channels[name], "allow", ())
    others = [each for each in allowed if CHANNELS[name].plain_id(each) != sender]
    if len(others) < len(allowed):
        set_settings(setup.place.profile, {("channels", name, "allow"): others})
        return f"{one_line(sender, 80)} is no longer allowed."
    if not was_paired:
        raise NotStored(f"{sender} is not paired. `generalist channel list` shows who is.")
    return f"{one_line(sender, 80)} is no longer paired."


def share(options: Options) -> int:
    name, words = _channel(options, most=1)
    setup = _setup_with(name, options)
    sender = CHANNELS[name].plain_id("".join(words))
    if not CHANNELS[name].is_guarded:
        raise UsageError("Whoever has a webhook's secret works in the project.")
    if not sender:
        raise UsageError("Give a sender's id. `generalist channel list` shows them.")
    in_project = options.command == "channel share"
    _with_gateway(setup, lambda gateway: gateway.share(name, sender, in_project=in_project))
    _stop_departed(setup)
    print(f"{one_line(sender, 80)} works in {'the project' if in_project else 'a private folder'}.")
    return exit_status.DONE


def _stop_departed(setup: Setup) -> None:
    _with_gateway(
        setup, lambda gateway: gateway.stop_departed(lambda: jobs_if_any(setup), complain)
    )


def _channel(options: Options, most: int | None) -> tuple[str, list[str]]:
    name, *words = options.prompt or [""]
    if (name := name.lower()) not in CHANNELS:
        raise UsageError(f"Name a channel: {', '.join(CHANNELS)}.")
    if most is not None and len(words) > most:
        raise UsageError(f"Too many words. See `generalist {options.command} --help`.")
    return name, words


def _given(channel: str, words: list[str]) -> Settings:
    given: Settings = {}
    for key, equals, text in (word.partition("=") for word in words):
        if not equals or key.upper() in CHANNELS[channel].keys:
            raise UsageError(
                "Write each setting as NAME=VALUE. Leave keys out: they are asked for."
            )
        name = read_name(f"channels.{channel}.{key}")
        is_list = name.key == "allow" and not text.startswith("[")
        given[name.path] = text.split(",") if is_list else read_value(name, text)
    return given


def _setup_with(name: str, options: Options) -> Setup:
    setup = read_setup(options, complain)
    if name not in setup.config.channels:
        raise ConfigError(f"{name} is not set up. Run `generalist channel add {name}`.")
    return setup


def _print_code(setup: Setup, name: str) -> None:
    code = _with_gateway(setup, lambda gateway: gateway.pairing(name).new_code())
    print(f"To get in, send this to the agent on {name} within an hour: {code}")


def _with_gateway(setup: Setup, action: Callable[[Gateway], Awaitable[_T]]) -> _T:
    async def act() -> _T:
        async with aclosing(open_gateway(setup)) as gateway:
            return await action(gateway)

    return asyncio.run(act())
