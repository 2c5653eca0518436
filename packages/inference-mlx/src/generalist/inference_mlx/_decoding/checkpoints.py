"""Reusing the part of a prompt that has been read before, from memory or from disk."""

import hashlib
import json
import logging
import os
import time
import zipfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import mlx.core as mx
import numpy as np

from generalist.host.files import make_private_folder, replacing
from generalist.inference_mlx._contracts import Prompt
from generalist.inference_mlx._decoding.context import Checkpointed, Mark

_FORMAT = 1
_SUFFIX = ".checkpoint"
_PARTIAL = ".partial"
_ABANDONED_SECONDS = 3600

_log = logging.getLogger(__name__)


class CheckpointFiles:
    """Checkpoints on disk, by key, with the least recently used dropped first.

    Each is a tree of arrays and JSON values in a zip file, which checksums its members and appears
    whole or not at all. So processes can share the folder with no lock. Checkpoints only save time,
    so no failure here is an error.
    """

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes

    def load(self, key: str) -> Any:
        """What was saved under `key`, or None. A damaged file is removed."""
        path = self._folder / f"{key}{_SUFFIX}"
        try:
            file = path.open("rb")
        except OSError:
            return None
        try:
            with file:
                tree = _read_checkpoint(file, key)
        except Exception as error:  # Damage can surface as almost any error.
            _log.info("Removing the damaged checkpoint %s: %r", path, error)
            with suppress(OSError):
                path.unlink()
            return None
        with suppress(OSError):
            os.utime(path)
        return tree

    def save(self, key: str, tree: Any) -> None:
        """Keep `tree`, if it fits."""
        arrays: list[mx.array] = []
        try:
            layout = json.dumps([_FORMAT, key, tree], default=lambda leaf: _describe(leaf, arrays))
            if sum(array.nbytes for array in arrays) < self._most_bytes:
                make_private_folder(self._folder)
                self._folder.chmod(0o700)
                with replacing(self._folder / f"{key}{_SUFFIX}", durable=False) as file:
                    _write_checkpoint(file, layout, arrays)
            self._evict()
        except (OSError, TypeError) as error:
            _log.info("Could not save a checkpoint in %s: %s", self._folder, error)

    def _evict(self) -> None:
        # Earlier releases wrote under this suffix, and a crash may have left such a file.
        for path, status in self._files(_PARTIAL):
            if status.st_mtime < time.time() - _ABANDONED_SECONDS:
                path.unlink(missing_ok=True)
        total = 0
        for path, status in self._files(_SUFFIX):
            if total + status.st_size > self._most_bytes:
                path.unlink(missing_ok=True)
            else:
                total += status.st_size

    def _files(self, suffix: str) -> list[tuple[Path, os.stat_result]]:
        """The most recently used first."""
        files = []
        for path in self._folder.glob(f"*{suffix}"):
            with suppress(FileNotFoundError):  # Another process got there first.
                files.append((path, path.stat()))
        return sorted(files, key=lambda file: file[1].st_mtime_ns, reverse=True)


def _describe(leaf: object, arrays: list[mx.array]) -> dict[str, Any]:
    if not isinstance(leaf, mx.array):
        raise TypeError(f"this model's cache holds a {type(leaf).__name__}")
    arrays.append(leaf)
    return {"$array": [str(len(arrays) - 1), str(leaf.dtype).rpartition(".")[2], leaf.shape]}


def _write_checkpoint(file: IO[bytes], layout: str, arrays: list[mx.array]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("layout"), layout)
        for number, array in enumerate(arrays):
            # As bytes, because numpy has no bfloat16.
            data = np.asarray(mx.contiguous(array.flatten()).view(mx.uint8))
            archive.writestr(zipfile.ZipInfo(str(number)), data.data)


def _read_checkpoint(file: IO[bytes], key: str) -> Any:
    with zipfile.ZipFile(file) as archive:

        def revive(fields: dict[str, Any]) -> Any:
            if "$array" not in fields:
                return fields
            member, dtype, shape = fields["$array"]
            data = mx.array(np.frombuffer(archive.read(member), np.uint8))
            return data.view(getattr(mx, "bool_" if dtype == "bool" else dtype)).reshape(shape)

        version, saved_key, tree = json.loads(archive.read("layout"), object_hook=revive)
    if (version, saved_key) != (_FORMAT, key):
        raise ValueError("another format, or another prompt")
    return tree


class PrefixCheckpoints:
    """Moves the target and its proposers back together. The first of `tracks` is the target's.

    There are two checkpoints in memory, on one line of tokens whose keys and values they share:
    the committed prompt, and wherever the last reply ended. The system prompt's is on disk.
    """

    def __init__(self, tracks: list[Checkpointed], store: CheckpointFiles | None) -> None:
        self._tracks = tracks
        self._store = store
        self._rewinds = all(track.rewinds for track in tracks)
        self._identity = [
            *(track.identity for track in tracks),
            *(str(mx.default_device()), mx.metal.is_available(), mx.__version__, version("mlx-lm")),
        ]
        self.reset()

    def reset(self) -> None:
        """Forget all that is in memory."""
        self._tokens: list[int] = []
        self._committed: list[Mark] | None = None
        self._unsaved: tuple[str, list[Mark]] | None = None
        for track in self._tracks:
            track.reset()

    def resume(self, prompt: Prompt) -> int:
        """Return to the longest known prefix of `prompt`, and say how long it is."""
        # The last token is always read, since its logits are not kept.
        marks = self._latest_within(_common_length(self._tokens, prompt.tokens[:-1]))
        system_end, _ = _boundaries(prompt)
        in_memory = marks[0].length if marks else 0
        if in_memory < system_end and self._load(prompt.tokens[:system_end]):
            return system_end
        if marks is None:
            self.reset()
            return 0
        self.restore(marks)
        return marks[0].length

    def next_stop(self, prompt: Prompt, start: int) -> int:
        """Where reading from `start` must pause for a checkpoint, or else the prompt's end."""
        stops = () if self._rewinds else _boundaries(prompt)
        return min((stop for stop in stops if stop > start), default=len(prompt.tokens))

    def passed(self, prompt: Prompt, start: int, end: int) -> None:
        """Note that the prompt has now been read from `start` to `end`."""
        system_end, committed_end = _boundaries(prompt)
        if start < system_end <= end and self._store is not None:
            marks = self._bare(system_end) if self._rewinds else self.mark()
            self._unsaved = self._key(prompt.tokens[:system_end]), marks
        if end == committed_end and not self._rewinds:
            self._committed = self.mark()

    def finish(self, history: list[int]) -> None:
        """Keep the state reached along `history`, and do the writing that was put off."""
        self._tokens = history[: self._tracks[0].mark().length]
        if self._unsaved is not None and self._store is not None:
            key, marks = self._unsaved
            self._unsaved = None
            pairs = zip(self._tracks, marks, strict=True)
            self._store.save(key, [track.dump(mark) for track, mark in pairs])

    def mark(self) -> list[Mark]:
        return [track.mark() for track in self._tracks]

    def restore(self, marks: list[Mark]) -> None:
        for track, mark in zip(self._tracks, marks, strict=True):
            track.restore(mark)

    def _latest_within(self, length: int) -> list[Mark] | None:
        if length == 0:
            return None
        if self._rewinds:
            return self._bare(length)
        candidates = (self.mark(), self._committed)
        return next((marks for marks in candidates if marks and marks[0].length <= length), None)

    def _bare(self, length: int) -> list[Mark]:
        return [Mark(length)] * len(self._tracks)

    def _load(self, tokens: list[int]) -> bool:
        dumps = None if self._store is None else self._store.load(self._key(tokens))
        if dumps is None:
            return False
        self.reset()
        for track, dumped in zip(self._tracks, dumps, strict=True):
            track.load(dumped)
        return True

    def _key(self, tokens: list[int]) -> str:
        return hashlib.sha256(json.dumps([self._identity, tokens]).encode()).hexdigest()


def _boundaries(prompt: Prompt) -> tuple[int, int]:
    last = len(prompt.tokens) - 1
    return min(prompt.system_end, last), min(prompt.committed_end, last)


def _common_length(first: list[int], second: list[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
