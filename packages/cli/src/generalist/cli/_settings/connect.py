"""`/connect`: storing a key without leaving the conversation."""

import asyncio
from collections.abc import Sequence

from generalist.cli._settings.keys import (
    NOT_A_KEY,
    if_exported,
    key_in,
    key_variable,
    keyed_providers,
)
from generalist.cli._setup.config import Config
from generalist.cli._setup.profile import Environment, Profile
from generalist.core import CommandError, Extension, Notice, SlashCommand


class Connect(Extension):
    """`environment` must be the one that models are opened with, for it gets the new key."""

    def __init__(self, profile: Profile, environment: Environment, config: Config) -> None:
        self._profile = profile
        self._environment = environment
        self._config = config

    def commands(self) -> Sequence[SlashCommand]:
        return [
            SlashCommand(
                "/connect [PROVIDER]",
                "Store a provider's key",
                self._connect,
                suggest=lambda: keyed_providers(self._config),
            )
        ]

    async def _connect(self, argument: str) -> str:
        assert self.host
        if len(argument.split()) > 1:
            raise CommandError(
                "Give the provider alone, and the key when you are asked. "
                "What is typed at the prompt is kept in its history."
            )
        providers = list(keyed_providers(self._config))
        provider = argument.lower() or await self.host.choose("Connect to", providers)
        if provider:
            variable = key_variable(provider, self._config, self._environment)
            if key := await self.host.ask_secret(f"Key for {provider}"):
                await self._store(variable, key)
                return (
                    f"Stored as {variable} in {self._profile.env_file}. /model {provider} uses it."
                )
        return "No key was stored. From a shell, `generalist auth set PROVIDER` stores one."

    async def _store(self, variable: str, key: str) -> None:
        from generalist.cli._setup.writing import remember_variable

        # The session masks the answer as it was given, so that must be the key and no more.
        if key_in(key) != key:
            raise CommandError(NOT_A_KEY)
        await asyncio.to_thread(remember_variable, self._profile, variable, key)
        self._environment.adopt(variable, key)
        if self.host and (warning := if_exported(variable, key)):
            self.host.emit(Notice(f"The new key holds for this session. {warning}", "warning"))
