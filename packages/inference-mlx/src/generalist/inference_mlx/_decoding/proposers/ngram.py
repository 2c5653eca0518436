"""Guesses that text which began like earlier text goes on like it."""

import mlx.core as mx

from generalist.inference_mlx._decoding.context import Track


class NgramProposer:
    """Copies what followed the last `size` tokens when they came before."""

    track: Track | None = None

    def __init__(self, size: int) -> None:
        self._size = size
        self._following: dict[tuple[int, ...], int] = {}
        """Where each n-gram last ended."""
        self._seen = 0
        self._source: int | None = None
        """Where in the history the next token would be copied from."""

    def begin(self, prompt: list[int]) -> None:
        grams = zip(*(prompt[start:] for start in range(self._size)), strict=False)
        self._following = dict(zip(grams, range(self._size, len(prompt) + 1), strict=False))
        self._seen = len(prompt)

    def prefill(self, prompt: list[int], done: int, hidden: mx.array) -> None:
        pass

    def follow(self, history: list[int], hidden: mx.array) -> None:
        pass

    def ready(self, history: list[int]) -> bool:
        for end in range(self._seen + 1, len(history) + 1):
            gram = tuple(history[max(end - self._size, 0) : end])
            # A copy in progress keeps to its source, even if the same words came again later.
            if self._source is not None and history[self._source] == history[end - 1]:
                self._source += 1
            else:
                self._source = self._following.get(gram)
            self._following[gram] = end
        self._seen = len(history)
        return self._source is not None

    def propose(self, history: list[int], depth: int) -> mx.array | None:
        if self._source is None:
            return None
        # A source that runs into the present is a repetition, and goes round again.
        return mx.array((history[self._source : self._source + depth] * depth)[:depth])

    def end(self) -> None:
        self._following = {}
        self._source = None
