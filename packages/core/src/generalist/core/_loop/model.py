"""A provider, with the settings that go with its model."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from generalist.core._events import EventListener
from generalist.core._loop.limits import ContextPolicy
from generalist.core._model.provider import Provider


def _nothing() -> None:
    pass


@dataclass(frozen=True, slots=True)
class Model:
    """A provider, with the settings that go with its model."""

    provider: Provider
    system: str
    context: ContextPolicy
    discover: Callable[[EventListener, bool], Awaitable["Model"]] | None = None
    """Finds out what takes time to learn, such as the real window. It is awaited before a
    request, once the prompt is safe, and the model that it returns takes this one's place. Its
    second argument says that the conversation seems too long, so the answer is worth a wait."""
    list_models: Callable[[], Awaitable[Sequence[str]]] | None = None
    """Asks the server what models it has. Raises `ProviderError`."""
    is_small: bool = False
    """It has few parameters or a small window, so it gets more guidance and fewer words."""
    fenced: Callable[[], "Model"] | None = None
    """Gives this model in the fenced format, for when it keeps failing at native calls."""
    remember_format: Callable[[], None] = _nothing
    """Called on what `fenced` gave, once that has worked, so that it is used from the start."""
