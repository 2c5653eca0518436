"""Guesses with the model's own multi-token prediction head."""

from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import KVCache

from generalist.inference_mlx._contracts import Loaded
from generalist.inference_mlx._decoding.context import Mark, Track, kv_prefix
from generalist.inference_mlx._decoding.network import Network
from generalist.inference_mlx._decoding.proposers.reduced_head import ReducedHead

_MOST_WAITING = 64


class MtpProposer:
    """Slot i of the head's cache is made from the trunk's output at i and token i + 1.

    So the cache trails the trunk, and the outputs that it has yet to take in wait beside it. The
    newest always waits, because a checkpoint cannot know which token will follow it.
    """

    identity = "mtp"
    rewinds = False

    def __init__(self, target: Loaded, network: Network) -> None:
        self._layer: Any = target.mtp
        self._embed = network.trunk.embed_tokens
        self._head = ReducedHead(network, target.tokenizer.get_added_vocab().values())
        self.track: Track | None = self
        self.reset()

    def begin(self, prompt: list[int]) -> None:
        self._head.begin(prompt)

    def prefill(self, prompt: list[int], done: int, hidden: mx.array) -> None:
        self._waiting.append(hidden)
        self._catch_up(prompt, done)

    def follow(self, history: list[int], hidden: mx.array) -> None:
        self._head.observe(history[-hidden.shape[1] :])
        self._waiting.append(hidden)
        if len(history) - self._cache.offset > _MOST_WAITING:
            self._catch_up(history, len(history) - 1)

    def ready(self, history: list[int]) -> bool:
        return True

    def propose(self, history: list[int], depth: int) -> mx.array | None:
        hidden = self._fill(history, len(history) - 1)[:, -1:]
        guesses = [self._head.best(hidden)]
        while len(guesses) < depth:
            hidden = self._layer(self._embed(guesses[-1][None]), hidden, self._cache)
            guesses.append(self._head.best(hidden))
        self._cache.trim(depth)
        return mx.concatenate(guesses)

    def end(self) -> None:
        self._head.end()

    def reset(self) -> None:
        self._cache = KVCache()
        self._waiting: list[mx.array] = []

    def mark(self) -> Mark:
        return Mark(self._cache.offset, list(self._waiting))

    def restore(self, mark: Mark) -> None:
        self._cache.offset = mark.length
        self._waiting = list(mark.state)

    def dump(self, mark: Mark) -> Any:
        return [kv_prefix(self._cache, mark.length), mark.state]

    def load(self, dumped: Any) -> None:
        self._cache.state, self._waiting = dumped

    def _catch_up(self, history: list[int], read: int) -> None:
        """Fill every slot but the newest, now that the trunk has `read` tokens."""
        if self._cache.offset < read - 1:
            self._fill(history, read - 1)
        mx.eval(self._cache.state, self._waiting)

    def _fill(self, history: list[int], slots: int) -> mx.array:
        """Extend the cache to `slots`, and leave only the newest output waiting."""
        following = mx.array([history[self._cache.offset + 1 : slots + 1]])
        hidden = mx.concatenate(self._waiting, axis=1)
        self._waiting = [hidden[:, -1:]]
        return self._layer(self._embed(following), hidden[:, : following.size], self._cache)
