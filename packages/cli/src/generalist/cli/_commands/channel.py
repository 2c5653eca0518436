"""`generalist channel`: setting up chat channels, and who may use each."""

import asyncio
import base64
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import TypeVar

from generalist.cli._commands.declaring import Group, json_switch, word, words
from generalist.cli._config.names import SettingName, read_name, read_value
from generalist.cli._config.options import Options, UsageError
from generalist.cli._config.settings import Config, ignore_warning
from generalist.cli._config.writing import remember_variable, set_settings
from generalist.cli._console.asking import ask, ask_secret, refuse, say
from generalist.cli._console.output import complain, print_json, print_rows
from generalist.cli._wiring.gateway import jobs_if_any, open_gateway
from generalist.cli._wiring.setup import Setup, read_setup
from generalist.core import ConfigError, NotStored, sanitise
from generalist.core._internal import one_line
from generalist.gateway import CHANNELS, Gateway

_Result = TypeVar("_Result")
_Changes = dict[tuple[str, ...], object]
_SHORTEST_SECRET = 24

cli = Group("channel", "Set up chat channels, and say who may use them.")


@cli.command("list", most_words=0, is_default=True)
@json_switch
def list_channels(options: Options, as_json: bool) -> None:
    """List the channels that are set up, and who may use each."""
    setup = read_setup(options, complain)

    async def describe_all(gateway: Gateway) -> list[dict[str, object]]:
        return [await _describe(name, gateway, setup) for name in setup.config.channels]

    empty = f"There are no channels. `generalist channel add` takes {', '.join(CHANNELS)}."
    print_rows(_with_gateway(setup, describe_all), "name", "detail", as_json=as_json, empty=empty)


@cli.command("add")
@word("name", "NAME", "telegram, discord, slack, whatsapp, email, sms or webhook")
@words("assignments", "[SETTING=VALUE]...", "any of its settings")
def add(options: Options, name: str | None, assignments: tuple[str, ...]) -> None:
    """Set a channel up, asking for what it lacks."""
    name = _channel_name(name)
    location, environment, config = read_setup(options, complain)
    given = _read_assignments(name, assignments)
    settings, keys = ask_for_missing(name, given, config, environment.merged)
    set_settings(location.profile, settings)
    for variable, key in keys.items():
        remember_variable(location.profile, variable, key)
    print_next_steps(name, settings)


@cli.command("pair")
@word("name", "NAME", "a channel")
def pair(options: Options, name: str | None) -> None:
    """Print a one-time code that lets its sender in."""
    name = _channel_name(name)
    setup = _setup_with(name, options)
    if name == "webhook":
        raise UsageError("A webhook needs no pairing: its secret is the credential.")
    _print_code(setup, name)


@cli.command("share")
@word("name", "NAME", "a channel")
@word("sender", "SENDER", "a sender's id")
def share(options: Options, name: str | None, sender: str | None) -> None:
    """Let a sender work in the project."""
    _move_sender(options, _channel_name(name), sender or "", in_project=True)


@cli.command("unshare")
@word("name", "NAME", "a channel")
@word("sender", "SENDER", "a sender's id")
def unshare(options: Options, name: str | None, sender: str | None) -> None:
    """Have a sender work in a private folder."""
    _move_sender(options, _channel_name(name), sender or "", in_project=False)


@cli.command("test")
@word("name", "NAME", "a channel")
@word("chat", "[CHAT]", "a chat's id")
def test(options: Options, name: str | None, chat: str | None) -> None:
    """Try a channel's credentials, and send a line to a chat if one is named."""
    channel = _channel_name(name)
    setup = _setup_with(channel, options)
    chat_id = CHANNELS[channel].plain_id(chat or "")
    setup.environment.export_network_settings()
    identity = _with_gateway(setup, lambda gateway: gateway.test(channel, chat_id))
    print(one_line(f"{channel} works, {identity}.", 200))


@cli.command("undelivered", most_words=0)
@json_switch
def undelivered(options: Options, as_json: bool) -> None:
    """Show the replies and results that never reached their chats."""

    async def read_all(gateway: Gateway) -> list[dict[str, str]]:
        return [
            {
                "time": message.time.astimezone().isoformat(timespec="seconds"),
                "channel": name,
                "chat": message.chat,
                "reason": message.reason,
                "text": message.text,
            }
            for name in CHANNELS
            for message in await gateway.undelivered(name)
        ]

    rows = _with_gateway(read_setup(options, complain), read_all)
    if as_json:
        print_json(rows)
    elif rows:
        shown = ("{time}  {channel}:{chat}  {reason}\n{text}".format_map(row) for row in rows)
        print(sanitise("\n\n".join(shown)))
    else:
        complain("No message is known to have failed in the last 30 days.")


@cli.command("remove")
@word("name", "NAME", "a channel")
@word("sender", "[SENDER]", "a sender's id")
def remove(options: Options, name: str | None, sender: str | None) -> None:
    """Remove a channel with its keys and pairings, or one sender, and stop their work."""
    name = _channel_name(name)
    setup = _setup_with(name, options)
    if sender is None:
        outcome = _remove_channel(setup, name)
    elif sender_id := CHANNELS[name].plain_id(sender):
        outcome = _remove_sender(setup, name, sender_id)
    else:
        raise UsageError("That is not a sender's id. `generalist channel list` shows them.")
    _stop_departed(setup)
    print(outcome)


def ask_for_missing(
    name: str, given: _Changes, config: Config, variables: Mapping[str, str]
) -> tuple[_Changes, dict[str, str]]:
    """The settings to write for a channel, `given` among them, and the keys to store."""
    kind = CHANNELS[name]
    settings = dict(given)
    current = config[kind.settings]
    for key in kind.required:
        path = ("channels", name, key)
        if not getattr(current, key) and path not in settings:
            settings[path] = _new_secret() if key == "secret" else _ask_setting(name, key)
    if name not in config.channels and not settings:
        settings["channels", name, "allow"] = []  # A section that sets nothing is off.
    keys = {variable: _ask_key(variable) for variable in kind.keys if variable not in variables}
    return settings, keys


def print_next_steps(name: str, written: _Changes) -> None:
    """Say what comes next for a channel that has just been saved."""
    setup = read_setup(Options(), ignore_warning)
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


def _ask_setting(channel: str, key: str) -> object:
    say(CHANNELS[channel].settings.declared[key].description)
    while True:
        try:
            if answer := ask(key):
                return read_value(SettingName(f"channels.{channel}", key), answer)
            refuse(f"{channel} needs {key}.")
        except ConfigError as error:
            refuse(str(error))


def _ask_key(variable: str) -> str:
    while not (key := ask_secret(f"{variable} (it stays hidden)")):
        refuse(f"It needs {variable}. packages/gateway/docs/channels.md says where to get that.")
    return key


def _new_secret() -> str:
    return f"whsec_{base64.b64encode(os.urandom(24)).decode()}"


async def _describe(name: str, gateway: Gateway, setup: Setup) -> dict[str, object]:
    settings = setup.config.channels[name]
    paired = await gateway.pairing(name).senders()
    problem = CHANNELS[name].problem(settings, setup.environment.merged)
    if settings.seat and settings.seat.lower() not in setup.config.seats:
        problem = f"Its seat is not defined. Add [seats.{settings.seat}]."
    folders = await gateway.folders(name)
    private = {sender: str(folder) for sender, folder in folders.items() if folder}
    senders = [f"{each} (private folder)" if each in private else each for each in folders]
    who = "the secret" if name == "webhook" else ", ".join(senders)
    return {
        "name": name,
        "ready": not problem,
        "seat": settings.seat,
        "allowed": list(getattr(settings, "allow", ())),
        "paired": paired,
        "private": private,
        "detail": problem or f"for {who or 'nobody yet'}",
    }


def _remove_channel(setup: Setup, name: str) -> str:
    set_settings(setup.location.profile, {("channels", name): None})
    _with_gateway(setup, lambda gateway: gateway.pairing(name).unpair(None))
    for variable in CHANNELS[name].keys:
        remember_variable(setup.location.profile, variable, None)
    return f"{name} is removed. If the gateway is running, restart it to disconnect it."


def _remove_sender(setup: Setup, name: str, sender: str) -> str:
    async def unpair(gateway: Gateway) -> bool:
        # This fixes where each sender works, so that nobody inherits this sender's folder.
        await gateway.folders(name)
        return await gateway.pairing(name).unpair(sender)

    was_paired = _with_gateway(setup, unpair)
    allowed = getattr(setup.config.channels[name], "allow", ())
    others = [each for each in allowed if CHANNELS[name].plain_id(each) != sender]
    if len(others) < len(allowed):
        set_settings(setup.location.profile, {("channels", name, "allow"): others})
        return f"{one_line(sender, 80)} is no longer allowed."
    if not was_paired:
        raise NotStored(f"{sender} is not paired. `generalist channel list` shows who is.")
    return f"{one_line(sender, 80)} is no longer paired."


def _move_sender(options: Options, name: str, typed_id: str, *, in_project: bool) -> None:
    setup = _setup_with(name, options)
    sender = CHANNELS[name].plain_id(typed_id)
    if not CHANNELS[name].is_guarded:
        raise UsageError("Whoever has a webhook's secret works in the project.")
    if not sender:
        raise UsageError("Give a sender's id. `generalist channel list` shows them.")
    _with_gateway(setup, lambda gateway: gateway.share(name, sender, in_project=in_project))
    _stop_departed(setup)
    print(f"{one_line(sender, 80)} works in {'the project' if in_project else 'a private folder'}.")


def _stop_departed(setup: Setup) -> None:
    _with_gateway(
        setup, lambda gateway: gateway.stop_departed(lambda: jobs_if_any(setup), complain)
    )


def _channel_name(typed: str | None) -> str:
    name = (typed or "").lower()
    if name not in CHANNELS:
        raise UsageError(f"Name a channel: {', '.join(CHANNELS)}.")
    return name


def _read_assignments(channel: str, assignments: Sequence[str]) -> _Changes:
    given: _Changes = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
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


def _with_gateway(setup: Setup, action: Callable[[Gateway], Awaitable[_Result]]) -> _Result:
    async def act() -> _Result:
        async with aclosing(open_gateway(setup)) as gateway:
            return await action(gateway)

    return asyncio.run(act())
