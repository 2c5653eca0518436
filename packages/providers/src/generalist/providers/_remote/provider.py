"""Opening a provider by its vendor's name, or by the keys that are set."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from types import MappingProxyType
from typing import TYPE_CHECKING, Protocol, cast

from generalist.core import (
    AssistantMessage,
    ConfigError,
    MissingKey,
    ModelNotFound,
    Provider,
    ProviderError,
    Request,
)
from generalist.core._internal import StreamItem, one_line
from generalist.providers._http.address import WHERE_KEYS_GO
from generalist.providers._http.credentials import Credential
from generalist.providers._remote.discovery import Discovery
from generalist.providers._remote.pacing import RateLimiter
from generalist.providers._remote.server import ServerQueries, Window
from generalist.providers._remote.target import ResolvedVendor, resolve
from generalist.providers._settings import ProviderSettings
from generalist.providers._vendors import KEYED_VENDORS, VENDORS, Format, base_url_variable
from generalist.providers._wire.images import without_images

if TYPE_CHECKING:
    from generalist.providers._anthropic.provider import AnthropicMessages

_WHICHEVER_IS_LOADED = "auto"
_NO_SETTINGS: Mapping[str, ProviderSettings] = MappingProxyType({})
_NO_CREDENTIALS: Mapping[str, Credential] = MappingProxyType({})


class RemoteProvider(Provider, Protocol):
    """A model behind an HTTP API, whose server can be asked about it."""

    @property
    def parameters(self) -> int | None:
        """The model's size, if its server said so when `window` asked."""
        ...

    @property
    def lacks_native_calls(self) -> bool:
        """Whether its server said, when `window` asked, that its template cannot hold a call."""
        ...

    @property
    def lists_models(self) -> bool:
        """False for a cloud that has no list of the model names which it takes."""
        ...

    async def list_models(self) -> list[str]:
        """The ids that the server reports. Raises `ProviderError`."""
        ...

    async def window(self, *, wait: bool = False) -> Window | None:
        """The model's real window, if it is known. Call this before every request.

        It never raises. It waits for a local server, which may have to load the model, but for a
        hosted one only with `wait`. Otherwise that answer comes in the background.
        """
        ...


class VendorProvider:
    """The `RemoteProvider` that `open_provider` returns.

    It passes each request to one of the three wire formats, and adds what a format cannot know: the
    model's window, whether it can see images, which model a local server has loaded, and the user's
    rate limits.
    """

    def __init__(self, target: ResolvedVendor, model: str) -> None:
        self.name = target.name
        self.model = model or _WHICHEVER_IS_LOADED
        self._target = target
        can_be_asked = target.vendor.is_local or target.vendor.is_plan
        self._awaits_model_name = self.model == _WHICHEVER_IS_LOADED and can_be_asked
        self._server = ServerQueries(target, self.model)
        self._discovery = Discovery(self._server, target.vendor, target.address)
        self._limiter = RateLimiter(target.name, target.settings)
        self._wire = self._open_wire()

    @property
    def parameters(self) -> int | None:
        return self._discovery.facts.parameters

    @property
    def lacks_native_calls(self) -> bool:
        return self._discovery.facts.has_native_calls is False

    @property
    def lists_models(self) -> bool:
        return self._target.vendor.lists_models

    async def list_models(self) -> list[str]:
        if self._target.vendor.format == "messages":
            return await cast("AnthropicMessages", self._wire).list_models()
        return list(await self._server.models())

    async def window(self, *, wait: bool = False) -> Window | None:
        try:
            await self._choose_model()
        except ProviderError:
            return self._declared_window()  # The request will report it.
        await self._discovery.refresh(self._wire)
        if wait:
            await self._discovery.settled()
        found = self._discovery.facts.window
        declared = self._declared_window()
        if found and declared and self._target.settings.context_window:
            return min(found, declared, key=lambda window: window.tokens)
        return found or declared

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        await self._choose_model()
        if self._discovery.facts.sees_images is False:
            request = without_images(request, f"{self.model} cannot see images")
        with self._limiter.reserve(request) as reservation:
            if notice := reservation.notice:
                yield notice
            async for progress in reservation.countdown():
                yield progress
        try:
            async with aclosing(self._wire.stream(request)) as items:
                async for item in items:
                    if isinstance(item, AssistantMessage) and item.usage:
                        reservation.settle(item.usage)
                    yield item
        except ProviderError:
            self._discovery.invalidate()
            raise

    async def aclose(self) -> None:
        await self._discovery.stop()
        await asyncio.gather(self._wire.aclose(), self._server.aclose())

    def _open_wire(self) -> Provider:
        target = self._target
        return _class_that_speaks(target.vendor.format)(
            self.model,
            base_url=target.address.url(""),
            api_key=target.key,
            name=target.name,
            key_source=target.key_source,
            silence_timeout=target.stream_silence,
            headers=target.headers,
        )

    def _declared_window(self) -> Window | None:
        vendor = self._target.vendor
        if tokens := self._target.settings.context_window:
            return Window(tokens, f"Raise context_window in [providers.{self.name}].")
        return Window(vendor.window) if vendor.window and self.model in vendor.models else None

    async def _choose_model(self) -> None:
        """If the user named no model, take a local server's only one, or the first of a plan.

        Raises `ModelNotFound`.
        """
        if not self._awaits_model_name:
            return
        if self._target.vendor.is_plan:
            models = (await self.list_models())[:1]
        else:
            models = await self._discovery.candidates()
        if len(models) != 1:
            has = one_line(", ".join(models), 300) or "no model: load or fetch one"
            if self._target.vendor.is_plan:
                has = "no model listed for your plan"
            raise ModelNotFound(
                f"{self._target.address} has {has}. Name the one to use with --model or "
                f"/model {self.name} MODEL, or set model in [providers.{self.name}]."
            )
        if self._awaits_model_name:  # Another request may have got here first.
            self.model = models[0]
            self._awaits_model_name = False
            self._wire = self._open_wire()


def open_provider(
    name: str | None,
    model: str | None,
    environment: Mapping[str, str],
    settings: Mapping[str, ProviderSettings] = _NO_SETTINGS,
    *,
    credentials: Mapping[str, Credential] = _NO_CREDENTIALS,
) -> RemoteProvider:
    """The named provider, or with no name the first vendor that has a key in `environment`.

    `settings` holds the `[providers.NAME]` tables. A provider that is named in `credentials` gets
    its key from there. Nothing is contacted yet. Raises `ConfigError`.
    """
    environment = _without_blanks(environment)
    tables = _tables(settings)
    name = name.strip().lower() if name else _choose(environment, tables, credentials)
    if name not in tables:
        raise ConfigError(
            f'There is no provider "{one_line(name, 60)}". Choose one of '
            f"{', '.join(sorted(tables))}, or define it as [providers.NAME] in config.toml."
        )
    target = resolve(name, tables[name], environment, credentials.get(name))
    model = (model or "").strip() or next(iter(target.models), "")
    if not model and not target.vendor.is_local:
        raise ConfigError(
            f"The provider {name} has no default model. "
            f"Name one with --model, or set model in [providers.{name}]."
        )
    return VendorProvider(target, model)


def suggested_models(
    environment: Mapping[str, str],
    settings: Mapping[str, ProviderSettings] = _NO_SETTINGS,
    *,
    credentials: Mapping[str, Credential] = _NO_CREDENTIALS,
) -> list[tuple[str, str]]:
    """A provider's name and a model, for each that is worth offering and lacks no key."""
    environment = _without_blanks(environment)
    pairs: list[tuple[str, str]] = []
    for name, table in _tables(settings).items():
        with suppress(ConfigError):
            target = resolve(name, table, environment, credentials.get(name))
            if target.key or name not in KEYED_VENDORS:
                pairs += ((name, model) for model in target.models)
    return pairs


def _without_blanks(environment: Mapping[str, str]) -> dict[str, str]:
    return {key: value.strip() for key, value in environment.items() if value.strip()}


def _tables(settings: Mapping[str, ProviderSettings]) -> dict[str, ProviderSettings]:
    # Unlike the constructor, this does not build the validator, which start-up would wait for.
    built_in = dict.fromkeys(VENDORS, ProviderSettings())
    return built_in | {one_line(name, 60).lower(): table for name, table in settings.items()}


def _choose(
    environment: Mapping[str, str],
    tables: Mapping[str, ProviderSettings],
    credentials: Mapping[str, Credential],
) -> str:
    for name, (_, variable) in KEYED_VENDORS.items():
        # A vendor that stands for any compatible server needs no key once it is redirected.
        redirected = VENDORS[name].for_other_hosts and base_url_variable(name) in environment
        has_credential = name in credentials or tables[name].api_key_command
        if redirected or has_credential or (tables[name].api_key_env or variable) in environment:
            return name
    # A token is often set for another program, so it never outranks a key.
    for name, table in tables.items():
        if table.api_key_command:
            return name
    for name, vendor in VENDORS.items():
        if vendor.token_variable in environment:
            return name
    for name in credentials:
        if name in tables:
            return name
    raise MissingKey(
        "No API key is set. Set OPENROUTER_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY "
        f"{WHERE_KEYS_GO}, sign in with `generalist auth login`, use a local server with --local, "
        "or run a model here with --embedded."
    )


def _class_that_speaks(api: Format) -> Callable[..., Provider]:
    """Only the one that is used is imported."""
    if api == "messages":
        from generalist.providers._anthropic.provider import AnthropicMessages

        return AnthropicMessages
    if api == "responses":
        from generalist.providers._responses.provider import Responses

        return Responses
    from generalist.providers._chat.provider import ChatCompletions

    return ChatCompletions
