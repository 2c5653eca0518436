"""`generalist auth`: the keys in `.generalist.env`. None is ever printed."""

import sys

from generalist.cli._arguments import Options, UsageError
from generalist.cli._config.keys import (
    NOT_A_KEY,
    if_exported,
    key_in,
    key_variable,
    keyed_providers,
)
from generalist.cli._config.profile import Profile
from generalist.cli._config.writing import remember_variable
from generalist.cli._console import exit_status
from generalist.cli._console.asking import ask_secret
from generalist.cli._console.output import complain, print_rows
from generalist.cli._wiring.session import read_setup
from generalist.core._internal import decode, is_secret_name

_MOST_BYTES = 65_536


def list_keys(options: Options) -> int:
    _, environment, config = read_setup(options, complain)
    pairs = list(keyed_providers(config).items())
    stored = filter(is_secret_name, environment.file)
    others = {*stored, *(environment.key_variables & environment.merged.keys())}
    pairs += [("", name) for name in sorted(others - {variable for _, variable in pairs})]
    rows = [
        {
            "provider": provider,
            "variable": variable,
            "source": environment.source_of(variable),
            "stored": variable in environment.file,
        }
        for provider, variable in pairs
    ]
    print_rows(options, rows, "provider", "variable", "source", empty="No provider takes a key.")
    return exit_status.DONE


def set_key(options: Options) -> int:
    profile, variable = _named(options)
    if sys.stdin.isatty():
        pasted = ask_secret(f"{variable} (it stays hidden)")
    else:
        pasted = decode(sys.stdin.buffer.read(_MOST_BYTES)) or ""
    if not (key := key_in(pasted)):
        raise UsageError(NOT_A_KEY if pasted.strip() else "No key was given, so none was stored.")
    replaced = remember_variable(profile, variable, key)
    print(f"{'Replaced' if replaced else 'Stored'} {variable} in {profile.env_file}.")
    if warning := if_exported(variable, key):
        complain(warning)
    return exit_status.DONE


def remove_key(options: Options) -> int:
    profile, variable = _named(options)
    if removed := remember_variable(profile, variable, None):
        print(f"Removed {variable} from {profile.env_file}.")
    else:
        complain(f"{profile.env_file} has no {variable}.")
    if warning := if_exported(variable):
        complain(warning)
    return exit_status.DONE if removed else exit_status.FAILED


def _named(options: Options) -> tuple[Profile, str]:
    names = options.prompt or list(filter(None, [options.provider]))
    if len(names) != 1:
        raise UsageError(
            f"Name one provider, as in: generalist {options.command} anthropic. "
            "A key is never an argument, which other programs could read."
        )
    place, environment, config = read_setup(options, complain)
    return place.profile, key_variable(names[0], config, environment)
