"""Opening a model, with the prompt and limits that suit it."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from generalist.cli._config.sign_ins import stored_credentials
from generalist.cli._wiring.prompt import is_small, parameters_in_name, system_prompt
from generalist.cli._wiring.setup import Setup
from generalist.core import (
    AuthFailed,
    ConfigError,
    FencedProvider,
    MissingKey,
    Model,
    Notice,
    Progress,
    Provider,
    ProviderError,
    Request,
)
from generalist.core._internal import (
    AgentSettings,
    EventListener,
    StreamItem,
    one_line,
    record,
)
from generalist.host.files import make_private_folder
from generalist.inference_mlx import EmbeddedProvider, EngineSettings
from generalist.providers import (
    PROVIDER_NAMES,
    RemoteProvider,
    Window,
    open_provider,
    suggested_models,
)

# Ollama's usual allocation for this model, with headroom for its long reasoning.
_LOCAL_QWEN = {
    "context_window": 32_768,
    "context_soft_cap_tokens": 24_000,
    "context_keep_tokens": 8_000,
}
_SMALLEST_USEFUL_WINDOW = 8_192
_EMBEDDED_WINDOW_REMEDY = (
    "That is all that it was trained for, or that fits in the free memory. "
    "Close other programs, or choose another model with --model."
)


class ModelOpener:
    """Opens models by name, each with the system prompt, window and tool format that suit it.

    It is the `ModelSource` of a session. Opening contacts nobody: what a server has to say of its
    model is found out by `Model.discover`, before the first request.
    """

    def __init__(self, setup: Setup) -> None:
        self._config = setup.config
        self._environment = setup.environment
        self._location = setup.location
        self._fenced_models = _FencedModels(setup.location.profile.folder)

    @property
    def may_choose_format(self) -> bool:
        """Whether a model may move to the fenced format, which the user has then not ruled on."""
        settings = self._config.agent
        return settings.code_mode and "tool_format" not in settings.given

    def providers(self) -> Sequence[str]:
        return sorted({*PROVIDER_NAMES, *self._config.providers, EmbeddedProvider.name})

    def suggestions(self) -> Sequence[tuple[str, str]]:
        pairs = suggested_models(
            self._environment.merged,
            self._config.providers,
            credentials=stored_credentials(self._location.profile),
        )
        with suppress(ConfigError):
            pairs.append((EmbeddedProvider.name, self._engine(None).model))
        return pairs

    def open_default(self) -> Model:
        """The one that the settings choose."""
        return self.open(self._config.agent.provider, self._config.agent.model)

    def open(self, provider: str | None, model: str | None, *, fenced: bool = False) -> Model:
        settings = self._settings(fenced)
        if (provider or "").strip().lower() == EmbeddedProvider.name:
            return self._embedded(self._engine(model), settings)
        opened = open_provider(
            provider,
            model,
            self._environment.merged,
            self._config.providers,
            credentials=stored_credentials(self._location.profile),
        )
        return self._remote(opened, settings)

    def reopen(self, provider: Provider) -> Model:
        """The same model again, with the keys as they are now."""
        if provider.name == EmbeddedProvider.name:
            raise ConfigError("The embedded engine has no key, and is slow to load again.")
        fenced = isinstance(provider, FencedProvider)
        try:
            return self.open(provider.name, provider.model, fenced=fenced)
        except MissingKey as error:  # It keeps its names, to be opened again once there is a key.
            absent = _AbsentProvider(str(error), provider.name, provider.model, AuthFailed)
            return self._fitted(absent, self._settings(fenced))

    def open_named(self, name: str, provider: str | None) -> Model:
        """Open `PROVIDER [MODEL]`, or `MODEL` on `provider`."""
        return self.open(*self._provider_and_model(name, provider))

    def keeps_provider(self, name: str, provider: str) -> bool:
        """Whether `open_named` would contact nobody but `provider`."""
        if provider == EmbeddedProvider.name:  # It downloads the model that it is given.
            return False
        try:
            named, _ = self._provider_and_model(name, provider)
        except ConfigError:
            return True  # Nothing is opened, and the caller gets this same error.
        return (named or "").lower() == provider.lower()

    def _provider_and_model(self, name: str, provider: str | None) -> tuple[str | None, str | None]:
        match name.split():
            case [first, *model] if first.lower() in self.providers() and len(model) < 2:
                return first, "".join(model) or None
            case [model_id]:
                return provider, model_id
        raise ConfigError(
            f"{one_line(name, 80)!r} is neither MODEL nor PROVIDER MODEL. "
            f"The providers are {', '.join(self.providers())}."
        )

    def _settings(self, fenced: bool) -> AgentSettings:
        settings = self._config.agent
        return settings.changed(tool_format="fenced") if fenced else settings

    def _embedded(
        self, engine: EmbeddedProvider, settings: AgentSettings, window: int = 0
    ) -> Model:
        async def discover(emit: EventListener, wait: bool) -> Model:
            tokens = await engine.load(emit)
            _warn_of_small_window(engine.model, tokens, _EMBEDDED_WINDOW_REMEDY, emit)
            if engine.lacks_native_calls and finished.fenced is not None:
                emit(_has_no_calls(engine.model))
                return self._embedded(engine, self._settings(fenced=True), tokens)
            return self._embedded(engine, settings, tokens)

        model = replace(
            self._fitted(engine, settings, window), discover=None if window else discover
        )
        finished = self._with_fenced_form(model, partial(self._embedded, engine, window=window))
        return finished

    def _remote(
        self, provider: RemoteProvider, settings: AgentSettings, known_window: int = 0
    ) -> Model:
        name = provider.model

        async def discover(emit: EventListener, wait: bool) -> Model:
            window = await _window_of(provider, emit, wait)
            tokens = window.tokens if window else known_window
            must_move = provider.lacks_native_calls and model.fenced is not None
            # A server with one model may have told us its name only now.
            if tokens == known_window and provider.model == name and not must_move:
                return model
            if window:
                _warn_of_small_window(provider.model, tokens, window.remedy, emit)
            if must_move:
                emit(_has_no_calls(provider.model))
                return self._remote(provider, self._settings(fenced=True), tokens)
            return self._remote(provider, settings, tokens)

        fitted = self._fitted(provider, settings, known_window, provider.parameters)
        list_models = provider.list_models if provider.lists_models else None
        model = self._with_fenced_form(
            replace(fitted, discover=discover, list_models=list_models),
            partial(self._remote, provider, known_window=known_window),
        )
        return model

    def _with_fenced_form(self, model: Model, refit: Callable[[AgentSettings], Model]) -> Model:
        """Let a model move to the fenced format, unless the user has chosen a format for it."""
        if isinstance(model.provider, FencedProvider):
            remember = partial(self._fenced_models.add, model.provider)
            return replace(model, remember_format=remember)
        if not self.may_choose_format:
            return model
        return replace(model, fenced=lambda: refit(self._settings(fenced=True)))

    def _engine(self, model: str | None) -> EmbeddedProvider:
        return EmbeddedProvider(
            model,
            settings=self._config[EngineSettings],
            checkpoints=self._location.profile.prefixes,
            models=self._location.profile.folder / "cache/models",
            environment=self._environment.merged,
        )

    def _fitted(
        self,
        provider: Provider,
        settings: AgentSettings,
        window: int = 0,
        parameters: int | None = None,
    ) -> Model:
        """Choose the format, limits and prompt. `window` is 0 until the model's own is known."""
        if self.may_choose_format and provider in self._fenced_models:
            settings = self._settings(fenced=True)
        elif settings.tool_format == "native" and "tool_format" in settings.given:
            self._fenced_models.discard(provider)
        is_local = provider.name in ("local", "ollama", "embedded")
        if is_local and Path(provider.model).name.lower().startswith("qwen3.8"):
            unset = _LOCAL_QWEN.keys() - settings.given
            settings = settings.changed(**{name: _LOCAL_QWEN[name] for name in unset})
        if window:
            window = min(window, settings.context_window or window)
            settings = settings.changed(context_window=window)
        small = is_small(settings, parameters or parameters_in_name(provider.model))
        if settings.tool_format == "fenced":
            provider = FencedProvider(provider, window=settings.context_window, is_small=small)
        system = system_prompt(settings, self._location.cwd, is_small=small)
        return Model(provider, system, settings.context, is_small=small)


@record
class _AbsentProvider:
    """Stands in for a provider that could not be opened. Every request fails with the reason."""

    reason: str
    name: str = "none"
    model: str = "none"
    kind: type[ProviderError] = ProviderError

    def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        raise self.kind(self.reason)

    async def aclose(self) -> None:
        """It holds nothing."""


def absent_model(reason: str, settings: AgentSettings) -> Model:
    """For a session whose tools work without a model. A request fails, and says why."""
    return Model(_AbsentProvider(reason), "", settings.context)


def _has_no_calls(model: str) -> Notice:
    return Notice(f"{model} has no tool calls, so it uses the fenced format.")


def _warn_of_small_window(model: str, tokens: int, remedy: str, emit: EventListener) -> None:
    if tokens < _SMALLEST_USEFUL_WINDOW:
        size = f"{model} has a window of only {tokens:,} tokens"
        emit(Notice(f"{size}, too few to work in. {remedy}", "warning"))


async def _window_of(provider: RemoteProvider, emit: EventListener, wait: bool) -> Window | None:
    waiting = Progress(f"Waiting for the server to load {provider.model}")
    remark = asyncio.get_running_loop().call_later(0.5, emit, waiting)
    try:
        return await provider.window(wait=wait)
    finally:
        remark.cancel()


class _FencedModels:
    """The models that were found to need the fenced format.

    Each is a file of its own, so that two terminals never overwrite each other's.
    A profile that cannot be read or written costs only the rounds that it takes to find out again.
    """

    def __init__(self, profile: Path) -> None:
        self._folder = profile / "fenced-models-v1"

    def __contains__(self, provider: Provider) -> bool:
        with suppress(OSError):
            return self._path(provider).exists()
        return False

    def add(self, provider: Provider) -> None:
        with suppress(OSError):
            make_private_folder(self._folder)
            self._path(provider).touch(0o600)

    def discard(self, provider: Provider) -> None:
        with suppress(OSError):
            self._path(provider).unlink()

    def _path(self, provider: Provider) -> Path:
        name = f"{provider.name} {provider.model}".encode(errors="replace")
        return self._folder / hashlib.sha256(name).hexdigest()[:32]
