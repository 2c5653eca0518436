"""Keys that change during a session: those stored by `/connect`, or from another terminal."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from generalist.cli._config.keys import (
    NOT_A_KEY,
    key_in,
    keyed_providers,
)
from generalist.cli._config.profile import Environment, Profile
from generalist.cli._config.sign_ins import CHATGPT
from generalist.cli._wiring.models import ModelOpener
from generalist.cli._wiring.setup import Setup
from generalist.core import (
    Agent,
    CommandError,
    ConfigError,
    CopyRequested,
    Extension,
    Host,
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
    """The `/connect` command, which signs in or stores a key without leaving the conversation.

    `setup` must be the one that models are opened with, for its environment gets the new key.
    """

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    def commands(self) -> Sequence[SlashCommand]:
        return [
            SlashCommand(
                "/connect [PROVIDER]",
                "Sign in to a provider, or store its key",
                self._connect,
                suggest=lambda: [CHATGPT, *keyed_providers(self._setup.config)],
            )
        ]

    async def _connect(self, argument: str) -> str:
        from generalist.cli._wiring.connecting import Connector  # Most sessions never sign in.
        from generalist.providers._internal import SignInCancelled

        assert self.host
        if len(argument.split()) > 1:
            raise CommandError(
                "Give the provider alone, and the key when you are asked. "
                "What is typed at the prompt is kept in its history."
            )
        connector = Connector(self._setup, _SessionPrompter(self.host))
        try:
            way = await connector.choose_way(argument)
            done = await connector.connect(way)
        except SignInCancelled:
            return "Nothing was stored. From a shell, `generalist auth login` does the same."
        return f"{done} /model {way.provider} uses it."


class _SessionPrompter:
    """Asks through whichever front end the session has."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._page = ""

    def warn(self, text: str) -> None:
        self._host.emit(Notice(f"The new key holds for this session. {text}", "warning"))

    def show_page(self, address: str, *, is_open: bool) -> None:
        # It is shown in the question, since the dashboard's questions cover what came before.
        self._page = address
        if not is_open:
            self._host.emit(CopyRequested(address, "the address"))

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        return await self._host.choose(question, choices)

    async def ask_key(self, question: str) -> str | None:
        key = await self._host.ask_secret(question)
        # The session masks the answer as it was given, so that must be the key and no more.
        if key and key_in(key) != key:
            raise CommandError(NOT_A_KEY)
        return key

    async def ask_for_redirect(self, question: str) -> str | None:
        # As a secret, it stays out of the history of what was typed.
        return await self._host.ask_secret(f"To sign in, open:\n\n{self._page}\n\n{question}")
