"""The `Shaping` extension and its `[compression]` settings.

This decides when a result is shortened, and keeps its original. `methods` does the shortening.
"""

import asyncio
import hashlib
import re
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from generalist.core import (
    Event,
    Extension,
    SlashCommand,
    TableShown,
    Tool,
    ToolCall,
    ToolError,
    tool,
)
from generalist.core._internal import lazy_regex
from generalist.host.files import (
    remove_abandoned_folders,
    write_atomically,
)
from generalist.tools._settings import DEFAULT_METHODS, CompressionSettings, OutputKindSettings
from generalist.tools._surroundings import Surroundings

"""Each family's methods, and whether they run unless switched. Those that are off would change
text that a model may have to quote exactly."""
_KEY_LENGTH = 12
# A small file takes a whole block, and counting that also bounds the number of files.
_BLOCK = 4096
_RECALL = "evidence_recall"
_KEY_IN_FOOTER = lazy_regex(rf'Original: {_RECALL}\("([0-9a-f]+)"\)')
_LARGEST = 200_000
# A smaller saving does not pay for the chance that the model has to ask for the original.
_LEAST_SAVING = 0.05
_RECALLS_REMEMBERED = 16
_PROBE = 200


def _methods_on(settings: CompressionSettings) -> dict[str, list[str]]:
    """For each family, the methods that run."""
    chosen = {}
    for name, defaults in DEFAULT_METHODS.items():
        # The constructor would build a validator, which start-up would wait for.
        family = getattr(settings, name) or OutputKindSettings()
        enabled = settings.enabled if family.enabled is None else family.enabled
        chosen[name] = [
            method for method, is_on in (defaults | family.methods).items() if is_on and enabled
        ]
    return chosen


def _key_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_KEY_LENGTH]


class _Originals:
    """The originals of shaped results, each in a private file that is named for its content."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes

    def keep(self, data: bytes, conversation_id: str) -> None:
        """Store it under its key, or raise `OSError`. It does not wait for the disk.

        Each conversation has its own copy, which is deleted with it.
        """
        name = f"{_key_of(data)}.{conversation_id}" if conversation_id else _key_of(data)
        write_atomically(self._folder / name, data, durable=False)

    def forget(self, conversation_id: str, keys: Iterable[str]) -> int:
        """Delete a conversation's originals, and those of its `keys` that bear no id."""
        files = {*self._folder.glob(f"*.{conversation_id}"), *(self._folder / key for key in keys)}
        count = 0
        for path in files:
            with suppress(FileNotFoundError):
                path.unlink()
                count += 1
        return count

    def recall(self, key: str) -> str:
        if re.fullmatch(f"[0-9a-f]{{{_KEY_LENGTH}}}", key):
            for path in self._folder.glob(f"{key}*"):
                with suppress(FileNotFoundError):
                    data = path.read_bytes()
                    if _key_of(data) == key:
                        return data.decode(errors="surrogatepass")
        raise ToolError(
            f"Nothing is stored under {key[:40]!r}. Check the key in the result's last line. "
            "Old originals make way for new ones, so you may have to run the call again."
        )

    def prune(self) -> None:
        """Remove the oldest, until the rest fit."""
        remove_abandoned_folders(self._folder)
        files = []
        with suppress(OSError):
            for path in self._folder.iterdir():
                with suppress(OSError):
                    status = path.stat()
                    files.append((status.st_mtime_ns, max(status.st_size, _BLOCK), path))
        total = 0
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > self._most_bytes:
                with suppress(OSError):
                    path.unlink()


class Shaping(Extension):
    """Shortens results as `settings` allow, and offers `evidence_recall` while any of it is on."""

    def __init__(
        self, surroundings: Surroundings, settings: CompressionSettings | None = None
    ) -> None:
        self._settings = settings or CompressionSettings()
        self._methods = _methods_on(self._settings)
        self._originals = _Originals(
            surroundings.scope / "evidence", self._settings.store_megabytes * 1_000_000
        )
        self._tools: list[Tool] = []
        if any(self._methods.values()):
            self._tools.append(tool(self._recall, name=_RECALL, family="shaping", harmless=True))
        self._recalled: deque[str] = deque(maxlen=_RECALLS_REMEMBERED)
        self._results = Counter[str]()
        self._before = Counter[str]()
        self._after = Counter[str]()
        self._recalls = 0
        self._pruner = ThreadPoolExecutor(1)
        self._pruning: Future[None] | None = None

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def commands(self) -> Sequence[SlashCommand]:
        summary = "Show what shaping tool results has saved"
        return [SlashCommand("/shaping", summary, self._report, immediate=True)]

    def shape(self, call: ToolCall, text: str) -> str:
        if not self._tools or len(text) > _LARGEST:
            return text
        data = text.encode(errors="surrogatepass")
        request = " ".join([call.name, *map(str, call.arguments.values())])
        if len(data) < self._settings.min_size or self._is_recalled(request, text):
            return text
        from generalist.tools._builtin.shaping.methods import shorten

        family, short, methods = shorten(request, text, self._methods)
        footer = f'[Shaped ({", ".join(methods)}). Original: {_RECALL}("{_key_of(data)}")]'
        short = short.removesuffix("\n") + f"\n{footer}"
        size = len(short.encode(errors="surrogatepass"))
        worth_it = size <= len(data) * (1 - _LEAST_SAVING) and len(short) < len(text)
        if not (worth_it and self._keep(data)):
            return text
        self._results[family] += 1
        self._before[family] += len(data)
        self._after[family] += size
        return short

    async def forget_conversation(self, conversation_id: str, outputs: Sequence[str]) -> str:
        keys = [key for output in outputs for key in _KEY_IN_FOOTER.findall(output)]
        count = await asyncio.to_thread(self._originals.forget, conversation_id, keys)
        return f"the originals of its shaped results ({count:,})" if count else ""

    async def aclose(self) -> None:
        if self._pruning:
            await asyncio.wrap_future(self._pruning)

    def _keep(self, data: bytes) -> bool:
        try:
            self._originals.keep(data, self.host.conversation_id if self.host else "")
        except OSError:
            return False
        # A pruning that has not begun yet will see this original too.
        if not self._pruning or self._pruning.running() or self._pruning.done():
            self._pruning = self._pruner.submit(self._originals.prune)
        return True

    def _is_recalled(self, request: str, text: str) -> bool:
        """Whether a result is an original that the model asked for, and so must not be shaped.

        A script may print what an earlier script recalled, in part or among other things.
        """
        if _RECALL in request:
            return True
        middle = _middle(text)
        return any(
            middle in old or (len(old) >= _PROBE and _middle(old) in text) for old in self._recalled
        )

    async def _recall(self, key: str, offset: int = 0, limit: int | None = None) -> str:
        """Get back the exact original of a shaped result, by the key in its last line.

        `offset` and `limit` count characters, for an original that is too long to show at once.
        """
        if offset < 0 or (limit is not None and limit < 1):
            raise ToolError("offset starts at 0, and limit at 1.")
        text = await asyncio.to_thread(self._originals.recall, key.strip().lower())
        self._recalls += 1
        if text not in self._recalled:
            self._recalled.append(text)
        return text[offset:][:limit]

    async def _report(self, _: str) -> Event | str:
        if not self._tools:
            return "Shaping is off. To turn it on, set [compression] enabled = true in config.toml."
        rows = tuple(
            (
                family,
                ", ".join(methods) or "off",
                f"{self._results[family]:,}",
                _saving(self._before[family], self._after[family]),
            )
            for family, methods in self._methods.items()
        )
        total = _saving(self._before.total(), self._after.total())
        note = f"Saved since the start: {total}. Originals recalled: {self._recalls:,}."
        return TableShown("Shaping", ("Family", "Methods", "Results", "Saved"), rows, note)


def _middle(text: str) -> str:
    return text[max(len(text) - _PROBE, 0) // 2 :][:_PROBE]


def _saving(before: int, after: int) -> str:
    return f"{before - after:,} bytes ({1 - after / before:.0%})" if before else "nothing"
