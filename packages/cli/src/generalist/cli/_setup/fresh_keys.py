"""Following the keys that are stored or removed after this session began."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from generalist.cli._setup.profile import Environment, Profile
from generalist.core import Agent, ConfigError, Extension, Model, UserMessage


class FreshKeys(Extension):
    """`environment` must be the one that `reopen` opens the agent's model with."""

    def __init__(
        self,
        profile: Profile,
        environment: Environment,
        agent: Callable[[], Agent],
        reopen: Callable[[Agent], Model],
    ) -> None:
        self._profile = profile
        self._environment = environment
        self._agent = agent
        self._reopen = reopen
        self._in_use = self._keys()

    async def turn_started(self, prompt: UserMessage | None) -> None:
        agent = self._agent()
        environment = self._environment
        with suppress(ConfigError):  # A file that is half edited changes nothing.
            stored = (await asyncio.to_thread(self._profile.read_environment)).file
            for name in environment.key_variables:
                environment.file.pop(name, None)
                if name in stored:
                    environment.file[name] = stored[name]
            if (keys := self._keys()) != self._in_use:
                agent.gate.redactor().add(environment.secrets)
                self._in_use = keys
                old = agent.provider
                agent.use(self._reopen(agent))
                await old.aclose()

    def _keys(self) -> dict[str, str]:
        variables = self._environment.merged
        return {
            name: variables[name] for name in self._environment.key_variables & variables.keys()
        }
