"""Other models that stand in, until the turn ends, for one that has failed."""

from typing import TYPE_CHECKING

from generalist.core._errors import ConfigError, ProviderError
from generalist.core._events import EventListener, Notice
from generalist.core._loop.model import Model

if TYPE_CHECKING:
    from generalist.core._loop.agent import Agent


class Fallbacks:
    def __init__(self, agent: "Agent", emit: EventListener) -> None:
        self._agent = agent
        self._emit = emit
        self._untried = iter(agent.fallbacks)
        self._failed: set[str] = set()
        self._own: Model | None = None

    async def take_over(self, error: ProviderError) -> bool:
        """Give the agent the next model. Returns false if there is none."""
        failed = _title(self._agent.model)
        self._failed.add(failed)
        for open_model in self._untried:
            try:
                model = open_model()
            except ConfigError as problem:
                self._emit(Notice(f"A fallback model is skipped. {problem}", "warning"))
                continue
            if _title(model) not in self._failed:
                await self.hand_back()
                self._own = self._agent.model
                self._agent.use(model)
                change = f"Falling back to {_title(model)} for this turn"
                self._emit(Notice(f"{change}, because {failed} failed. {error}", "warning"))
                return True
        return False

    def must_leave_unchanged(self, tokens: int) -> bool:
        """A stand-in may not give up what the agent's own model could have kept."""
        return self._own is not None and tokens <= self._own.context.soft_cap

    async def hand_back(self) -> None:
        if own := self._own:
            stand_in = self._agent.provider
            self._own = None
            self._agent.use(own)
            await stand_in.aclose()


def _title(model: Model) -> str:
    return f"{model.provider.model} on {model.provider.name}"
