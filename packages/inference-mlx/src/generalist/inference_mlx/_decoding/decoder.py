"""Reads a prompt and writes a reply."""

import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import mlx.core as mx

from generalist.inference_mlx._contracts import Decoded, LoadedModel, Prefilled, Prompt
from generalist.inference_mlx._decoding.checkpoints import CheckpointFiles, PrefixCheckpoints
from generalist.inference_mlx._decoding.context import Mark, ModelContext, SplitModel
from generalist.inference_mlx._decoding.controller import DEPTHS, SpeculationController
from generalist.inference_mlx._decoding.proposers import choose_proposers
from generalist.inference_mlx._decoding.verifier import Verifier
from generalist.inference_mlx._settings import EngineSettings

_RELEASE_EVERY = 256
"""Caches grow in steps of this many tokens, and MLX would hoard each outgrown buffer."""


class TokenDecoder:
    """Runs one model, one reply at a time, on the thread that loaded it.

    System prompts are kept in the folder `store`. Raises `ConfigError` if the settings ask for
    speculation that these models cannot do.
    """

    def __init__(
        self,
        target: LoadedModel,
        draft: LoadedModel | None,
        settings: EngineSettings,
        store: Path | None,
    ) -> None:
        network = SplitModel(target.model)
        self._chunk = settings.prefill_chunk
        self._stop_ids = target.stop_ids
        self._context = ModelContext(network, target.identity)
        self._verifier = Verifier(self._context, settings.temperature, target.stop_ids)
        self._proposers = choose_proposers(target, network, draft, settings)
        self._controller = SpeculationController(time.perf_counter)
        room = settings.checkpoint_megabytes * 2**20
        self._checkpoints = PrefixCheckpoints(
            [self._context, *(each.track for each in self._proposers if each.track is not None)],
            CheckpointFiles(store, room) if store is not None and room else None,
        )

    def generate(
        self, prompt: Prompt, max_tokens: int
    ) -> Generator[Prefilled | Decoded, None, None]:
        """Yield the progress of reading `prompt`, then the reply, a pass at a time.

        It ends after a stop token or `max_tokens`. Closing it early keeps what has been read.
        """
        if not prompt.tokens:
            raise ValueError("The prompt has no tokens.")
        history = list(prompt.tokens)
        with _wired_memory(), self._replying(history):
            hidden = yield from self._prefill(prompt)
            if max_tokens > 0:
                first = self._verifier.choose(hidden[:, -1:]).item()
                history.append(first)
                yield Decoded([first])
                yield from self._decode(history, len(prompt.tokens) + max_tokens)

    @contextmanager
    def _replying(self, history: list[int]) -> Iterator[None]:
        try:
            for proposer in self._proposers:
                proposer.begin(history)
            with suppress(GeneratorExit):  # The caches are whole at every yield.
                yield
            self._checkpoints.finish(history)
        except BaseException:
            # Some layers may have taken in tokens that others have not.
            self._checkpoints.reset()
            raise
        finally:
            for proposer in self._proposers:
                proposer.end()
            mx.clear_cache()

    def _prefill(self, prompt: Prompt) -> Generator[Prefilled, None, mx.array]:
        """Returns the trunk's output for the last chunk."""
        reused = self._checkpoints.resume(prompt)
        done = reused
        yield Prefilled(done, reused)
        while done < len(prompt.tokens):
            start = done
            done = min(done + self._chunk, self._checkpoints.next_stop(prompt, done))
            hidden = self._context.read(mx.array(prompt.tokens[start:done]))
            self._context.evaluate()
            for proposer in self._proposers:
                proposer.prefill(prompt.tokens, done, hidden)
            self._checkpoints.passed(prompt, start, done)
            _release_outgrown(start, done)
            yield Prefilled(done, reused)
        return hidden

    def _decode(self, history: list[int], limit: int) -> Iterator[Decoded]:
        self._controller.begin_reply()
        while history[-1] not in self._stop_ids and len(history) < limit:
            decoded, before = self._pass(history, may_draft=len(history) + max(DEPTHS) < limit)
            _release_outgrown(len(history) - len(decoded.tokens), len(history))
            try:
                yield decoded
            except GeneratorExit:
                # The caller may keep only part of this pass, as at a closing fence, and recurrent
                # state that has gone past what it keeps would be of no use to the next prompt.
                if before is not None and decoded.accepted and not self._context.rewinds:
                    self._checkpoints.restore(before)
                raise

    def _pass(self, history: list[int], may_draft: bool) -> tuple[Decoded, list[Mark] | None]:
        """Extend `history` by one pass of the target. If it drafted, also mark where it began."""
        ready = [n for n, each in enumerate(self._proposers) if may_draft and each.ready(history)]
        before = None
        draft = None
        if plan := self._controller.begin_pass(ready):
            source, depth = plan
            before = self._checkpoints.mark()
            draft = self._proposers[source].propose(history, depth)
        if before is None or draft is None:
            decoded, hidden = self._verifier.step(history[-1])
        else:
            mx.async_eval(draft)  # The device drafts while Python lays out the target's pass.
            decoded, hidden = self._verifier.verify(history[-1], draft, before[0])
        self._controller.end_pass(decoded.drafted, decoded.accepted)
        history += decoded.tokens
        for proposer in self._proposers:
            proposer.follow(history, hidden)
        return decoded, before


def _release_outgrown(old_length: int, new_length: int) -> None:
    if old_length // _RELEASE_EVERY != new_length // _RELEASE_EVERY:
        mx.clear_cache()


@contextmanager
def _wired_memory() -> Iterator[None]:
    """Keep macOS from paging the weights out in the middle of a reply."""
    recommended = mx.device_info().get("max_recommended_working_set_size")
    previous = None if recommended is None else mx.set_wired_limit(recommended)
    try:
        yield
    finally:
        mx.synchronize()
        if previous is not None:
            mx.set_wired_limit(previous)
