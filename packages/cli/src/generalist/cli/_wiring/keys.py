"""Keys that change during a session: those stored by `/connect`, or from another terminal."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from generalist.cli._config.keys import (
    NOT_A_KEY,
    export_warning,
    key_in,
    key_variable,
    keyed_providers,
)
from generalist.cli._config.profile import Environment, Profile
from generalist.cli._config.settings import Config
from generalist.cli._wiring.models import ModelOpener
from generalist.core import (
    Agent,
    CommandError,
    ConfigError,
    Extension,
    Notice,
    SlashCommand,
    UserMessage,
)


class KeyRefresher(Extension):
    """Before each turn, it reopens the agent's model if a key has been stored or removed.

    `environment` must be the one that `models` opens them with, for it gets the new keys.
    """

    def __init__(
        self, profile: Profile, environment: Environment, agent: Agent, models: ModelOpener
    ) -> None:
        self._profile = profile
        self._environment = environment
        self._agent = agent
        self._models = models
        self._in_use = self._keys()

    async def turn_started(self, prompt: UserMessage | None) -> None:
        agent = self._agent
        environment = self._environment
        with suppress(ConfigError):  # A file that is half edited changes nothing.
            stored = (await asyncio.to_thread(self._profile.read_environment)).file
            for name in environment.key_variables:
                environment.file.pop(name, None)
                if name in stored:
                    environment.file[name] = stored[name]
            keys = self._keys()
            if keys != self._in_use:
                agent.gate.redactor().add(environment.secrets)
                self._in_use = keys
                old = agent.provider
                agent.use(self._models.reopen(agent.provider))
                await old.aclose()

    def _keys(self) -> dict[str, str]:
        variables = self._environment.merged
        return {
            name: variables[name] for name in self._environment.key_variables & variables.keys()
        }


class Connect(Extension):
    """The `/connect` command, which stores a key without leaving the conversation.

    `environment` must be the one that models are opened with, for it gets the new key.
    """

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
        from generalist.cli._config.writing import remember_variable  # It imports tomlkit.

        # The session masks the answer as it was given, so that must be the key and no more.
        if key_in(key) != key:
            raise CommandError(NOT_A_KEY)
        await asyncio.to_thread(remember_variable, self._profile, variable, key)
        self._environment.adopt(variable, key)
        if self.host and (warning := export_warning(variable, key)):
            self.host.emit(Notice(f"The new key holds for this session. {warning}", "warning"))
