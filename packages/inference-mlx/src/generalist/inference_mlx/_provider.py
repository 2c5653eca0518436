"""The engine as a provider, and the thread on which it runs. This imports nothing heavy."""

import asyncio
import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

from generalist.core import ConfigError, FencedProvider, Notice, Progress, ProviderError, Request
from generalist.core._internal import EventListener, StreamItem, byte_size, one_line
from generalist.host.installation import add_extra_command
from generalist.inference_mlx._settings import EngineSettings

if TYPE_CHECKING:
    from generalist.inference_mlx._engine import Engine
    from generalist.inference_mlx._loading.sources import ModelLocation

_Item = TypeVar("_Item")
_QOS_CLASS_USER_INITIATED = 0x19
_EXIT_SECONDS = 10.0
_FINISHED = object()


def _not_installed() -> str:
    command = add_extra_command("mlx", "generalist-inference-mlx", "cpu")
    return (
        f"The embedded engine is not installed. Run `{command}`. "
        "It needs Apple Silicon and macOS 14, or Linux with glibc 2.35."
    )


class EmbeddedProvider:
    """A model inside this process: a Hugging Face name, a folder, or an Ollama pack's name.

    With no `model`, it takes one that suits this machine, and `reason` says why. Nothing is
    downloaded or loaded before `load` or the first request. Prompts that have been read
    are kept in the folder `checkpoints`, if one is given. A name that ends in `:4bit` means the
    model's 4-bit copy, which is kept in the folder `models`, or without one is made at each load.
    Raises `ConfigError`.
    """

    name = "embedded"

    def __init__(
        self,
        model: str | None = None,
        *,
        settings: EngineSettings | None = None,
        checkpoints: Path | None = None,
        models: Path | None = None,
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        if not (find_spec("mlx") and find_spec("mlx_lm")):
            raise ConfigError(_not_installed())
        from generalist.inference_mlx._loading.defaults import default_model, faster_form
        from generalist.inference_mlx._loading.sources import find_source

        self.model = (model or "").strip()
        self.reason = ""
        self._advice = faster_form(self.model)
        if not self.model:
            choice = default_model(environment)
            self.model = choice.name
            self.reason = f"{byte_size(choice.size_bytes)}. {choice.reason}"
        self._settings = settings or EngineSettings()
        self._checkpoints = checkpoints
        self._models = models
        self._source = find_source(self.model, environment)
        self._draft_source = _draft_source(self._settings, environment)
        self._thread: InferenceThread | None = None
        self._engine: Engine | None = None
        self._has_said_fenced = False

    @property
    def lacks_native_calls(self) -> bool:
        """Whether the model is loaded, and its chat template cannot hold a tool call."""
        return self._engine is not None and not self._engine.has_tools

    async def load(self, on_event: EventListener = lambda event: None) -> int:
        """Download the model if need be and load it, with `Progress`. Returns its window."""
        async with aclosing(self._on_thread(self._load)) as items:
            async for item in items:
                if isinstance(item, Notice | Progress):
                    on_event(item)
        assert self._engine
        return self._engine.window

    async def stream(self, request: Request) -> AsyncGenerator[StreamItem, None]:
        async with aclosing(self._on_thread(self._load)) as items:
            async for item in items:
                yield item
        assert self._engine
        if self._engine.has_tools or not request.tools:
            reply = self._engine.reply
            stream = self._on_thread(lambda send: reply(request, send))
        else:
            if not self._has_said_fenced:
                self._has_said_fenced = True
                yield Notice(f"{self.model} has no tool calls, so it uses the fenced format.")
            # This comes back here, with no tools.
            stream = FencedProvider(self, window=self._engine.window).stream(request)
        async with aclosing(stream):
            async for item in stream:
                yield item

    async def aclose(self) -> None:
        """Free the model. A later request loads it again."""
        thread = self._thread
        self._thread = None
        if thread:
            await thread.finish(self._unload)

    def _on_thread(
        self, action: Callable[[Callable[[StreamItem], None]], None]
    ) -> AsyncGenerator[StreamItem, None]:
        def guarded(send: Callable[[StreamItem], None]) -> None:
            try:
                action(send)
            except (MemoryError, RuntimeError) as error:  # as MLX reports a failing device
                raise ProviderError(
                    f"{self.model} failed: {one_line(str(error) or 'out of memory', 300)}. "
                    "Free some memory, or choose a smaller model."
                ) from error

        self._thread = self._thread or InferenceThread()
        return self._thread.stream(guarded)

    def _load(self, send: Callable[[StreamItem], None]) -> None:
        if self._engine:
            return
        if self.reason:
            send(Notice(f"Using {self.model}, {self.reason}"))
        if self._advice:
            send(Notice(self._advice))
        send(Progress(f"Loading {self.model}"))
        from generalist.inference_mlx._loading.limits import import_mlx_lm

        try:
            import_mlx_lm()
        except ImportError as error:
            raise ConfigError(f"MLX cannot start: {error}. {_not_installed()}") from None
        from generalist.inference_mlx._engine import Engine
        from generalist.inference_mlx._loading.load import load

        store = self._checkpoints
        target = load(self._source, send, store, self._models)
        draft = load(self._draft_source, send, store, self._models) if self._draft_source else None
        self._engine = Engine(target, draft, self._settings, store)

    def _unload(self) -> None:
        self._engine = None
        if mlx := sys.modules.get("mlx.core"):
            gc.collect()
            mlx.clear_cache()


def _draft_source(
    settings: EngineSettings, environment: Mapping[str, str]
) -> "ModelLocation | None":
    from generalist.inference_mlx._loading.sources import find_source

    if settings.speculation == "draft" and not settings.draft_model:
        raise ConfigError(
            '`speculation = "draft"` needs a draft model. Set `draft_model` under [embedded], '
            'or set `speculation` to "auto".'
        )
    if settings.speculation not in ("auto", "draft") or not settings.draft_model:
        return None
    try:
        return find_source(settings.draft_model, environment)
    except ConfigError as error:
        raise ConfigError(f"[embedded] draft_model: {error}") from None


class _Abandoned(BaseException):
    """Ends an action whose caller has gone. As a `BaseException`, no library will catch it."""


class InferenceThread:
    """The one thread that touches MLX, whose streams and lazy arrays belong to their thread.

    It runs actions one after another, and sleeps between them.
    """

    def __init__(self) -> None:
        self._actions: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._is_exiting = False
        # Python would wait for any other kind of thread before it calls `_stop_at_exit`.
        self._thread = threading.Thread(target=self._serve, name="inference", daemon=True)
        self._thread.start()
        atexit.register(self._stop_at_exit)

    async def stream(
        self, action: Callable[[Callable[[_Item], None]], object]
    ) -> AsyncGenerator[_Item, None]:
        """Yield what `action` sends. Once this is closed, the action ends at its next `send`."""
        loop = asyncio.get_running_loop()
        abandoned = threading.Event()
        sent: asyncio.Queue[object] = asyncio.Queue()

        def send(item: object) -> None:
            if abandoned.is_set() or self._is_exiting:
                raise _Abandoned
            try:
                loop.call_soon_threadsafe(sent.put_nowait, item)
            except RuntimeError:  # the loop has closed
                raise _Abandoned from None

        def run() -> None:
            with suppress(_Abandoned):
                try:
                    if not (abandoned.is_set() or self._is_exiting):
                        action(send)
                    send(_FINISHED)
                except Exception as error:
                    send(error)

        self._actions.put(run)
        try:
            while (item := await sent.get()) is not _FINISHED:
                if isinstance(item, Exception):
                    raise item
                yield item  # type: ignore[misc]
        finally:
            abandoned.set()

    async def finish(self, last_action: Callable[[], None]) -> None:
        self._actions.put(last_action)
        self._actions.put(None)
        # One long wait could not be cancelled, and would hold up the end of the event loop.
        with suppress(TimeoutError):
            async with asyncio.timeout(_EXIT_SECONDS):
                while self._thread.is_alive():
                    await asyncio.to_thread(self._thread.join, 0.1)

    def _stop_at_exit(self) -> None:
        """Wait for the action's next `send`: Python aborts if it ends with a thread inside MLX."""
        self._is_exiting = True
        self._actions.put(None)
        try:
            self._thread.join()
        except KeyboardInterrupt:
            # The user will not wait, and this way out does not end the thread by force.
            with suppress(OSError, ValueError):
                sys.stdout.flush()
            os._exit(128 + signal.SIGINT)

    def _serve(self) -> None:
        if sys.platform == "darwin":
            # Otherwise macOS may move this thread to an efficiency core.
            import ctypes  # Every start imports this module.

            ctypes.CDLL(None).pthread_set_qos_class_self_np(_QOS_CLASS_USER_INITIATED, 0)
        try:
            while action := self._actions.get():
                action()
        finally:
            # MLX may crash in the thread's own teardown if its streams are still there.
            if mlx := sys.modules.get("mlx.core"):
                mlx.clear_streams()
            if not self._is_exiting:
                atexit.unregister(self._stop_at_exit)
