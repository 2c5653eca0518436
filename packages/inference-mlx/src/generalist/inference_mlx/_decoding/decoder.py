"""Reads a prompt and writes a reply."""

import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import mlx.core as mx

from generalist.inference_mlx._contracts import Constraint, Decoded, LoadedModel, Prefilled, Prompt
from generalist.inference_mlx._cpu.accelerate import runs_eagerly
from generalist.inference_mlx._decoding.checkpoints import PrefixCheckpoints
from generalist.inference_mlx._decoding.context import Mark, ModelContext, SplitModel
from generalist.inference_mlx._decoding.controller import (
    COPY_DEPTHS,
    SHALLOW,
    SpeculationController,
)
from generalist.inference_mlx._decoding.proposers import choose_proposers
from generalist.inference_mlx._decoding.verifier import Verifier
from generalist.inference_mlx._settings import EngineSettings

_RELEASE_EVERY = 256
"""Caches grow in steps of this many tokens, and MLX would hoard each outgrown buffer."""
_PLAIN_BEFORE_PIPELINING = 2
"""A pass that has run ahead cannot check a draft, so it waits until drafts have become rare."""


class TokenDecoder:
    """Runs one model, one reply at a time, on the thread that loaded it.

    Checkpoints are kept in the folder `store`. Raises `ConfigError` if the settings ask for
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
        values = settings.to_json()
        wishes = {
            key: values[key] for key in ("temperature", "top_k", "top_p") if values[key] is not None
        }
        if "temperature" in wishes:
            wishes["temperature_when_stuck"] = 0.0
        self._sampling = replace(target.sampling, **wishes)
        self._verifier = Verifier(self._context, self._sampling, target.stop_ids)
        # Eager layers leave nothing to overlap, so running ahead would only waste the last pass.
        self._pipelines = not runs_eagerly(target.model)
        self._plain_in_a_row = 0
        self._proposers = choose_proposers(target, network, draft, settings)
        depths = [proposer.depths for proposer in self._proposers]
        self._controller = SpeculationController(time.perf_counter, depths)
        self._checkpoints = PrefixCheckpoints(
            [self._context, *(each.track for each in self._proposers if each.track is not None)],
            min(settings.checkpoint_memory_megabytes * 2**20, target.checkpoint_bytes),
            store,
            settings.checkpoint_megabytes * 2**20,
        )

    def saved_lines(self, conversation_id: str) -> Iterator[list[int]]:
        """The lines of tokens that a conversation has checkpoints for on disk."""
        return self._checkpoints.saved_lines(conversation_id)

    def choose_sampling(self, *, is_stuck: bool) -> None:
        """Set how the tokens of the next replies are chosen."""
        usual = self._sampling
        self._verifier.sampling = usual
        if is_stuck and usual.temperature_when_stuck:
            self._verifier.sampling = replace(usual, temperature=usual.temperature_when_stuck)

    def generate(
        self, prompt: Prompt, max_tokens: int, constraint: Constraint | None = None
    ) -> Generator[Prefilled | Decoded, None, None]:
        """Yield the progress of reading `prompt`, then the reply, a pass at a time.

        It ends after a stop token or `max_tokens`. Closing it early keeps what has been read.
        """
        if not prompt.tokens:
            raise ValueError("The prompt has no tokens.")
        history = list(prompt.tokens)
        with self._replying(history):
            hidden = yield from self._prefill(prompt)
            if max_tokens > 0:
                first = self._verifier.first(hidden, constraint)
                self._extend(history, first, constraint)
                yield first
                yield from self._decode(history, len(prompt.tokens) + max_tokens, constraint)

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
            mx.synchronize()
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
            self._checkpoints.passed(prompt, done)
            _release_outgrown(start, done)
            yield Prefilled(done, reused)
        return hidden

    def _decode(
        self, history: list[int], limit: int, constraint: Constraint | None
    ) -> Iterator[Decoded]:
        self._controller.begin_reply()
        self._plain_in_a_row = 0
        while history[-1] not in self._stop_ids and len(history) < limit:
            decoded, hidden, before = self._pass(history, limit - len(history) - 1, constraint)
            self._extend(history, decoded, constraint)
            for proposer in self._proposers:
                proposer.follow(history, hidden)
            _release_outgrown(len(history) - len(decoded.tokens), len(history))
            try:
                yield decoded
            except GeneratorExit:
                self._verifier.take_back()
                # The caller may keep only part of this pass, as at a closing fence, and recurrent
                # state that has gone past what it keeps would be of no use to the next prompt.
                if before is not None and decoded.accepted and not self._context.rewinds:
                    self._checkpoints.restore(before)
                raise
        self._verifier.take_back()

    def _pass(
        self, history: list[int], spare: int, constraint: Constraint | None
    ) -> tuple[Decoded, mx.array, list[Mark] | None]:
        """One pass of the target, which gives a token and at most `spare` more.

        Returns them, the trunk's output, and if there was a draft the place where the pass began.
        """
        current = history[-1]
        forced = constraint.forced()[: min(spare, max(COPY_DEPTHS))] if constraint else []
        plan = None if forced else self._plan(history, spare)
        if not forced and plan is None:
            self._plain_in_a_row += 1
            is_steady = self._plain_in_a_row > _PLAIN_BEFORE_PIPELINING
            run_ahead = self._pipelines and is_steady and spare > 0
            decoded, hidden = self._verifier.step(current, constraint, run_ahead=run_ahead)
            self._controller.end_pass(0, 0)
            return decoded, hidden, None
        self._plain_in_a_row = 0
        if self._verifier.is_ahead:  # That pass is paid for, so the draft waits for the next.
            return *self._verifier.step(current, constraint, run_ahead=False), None
        before = self._checkpoints.mark()
        draft = mx.array(forced) if plan is None else self._propose(history, spare, *plan)
        if draft is None:
            decoded, hidden = self._verifier.step(current, constraint, run_ahead=False)
        else:
            mx.async_eval(draft)  # The device drafts while Python lays out the target's pass.
            decoded, hidden = self._verifier.verify(current, draft, before[0], constraint)
        if plan is not None:
            self._controller.end_pass(decoded.drafted, decoded.accepted)
        return decoded, hidden, before

    def _plan(self, history: list[int], spare: int) -> tuple[int, int] | None:
        """Which proposer to ask and for how many tokens, if any."""
        proposers = self._proposers if spare >= SHALLOW else []
        ready = [number for number, each in enumerate(proposers) if each.ready(history)]
        return self._controller.begin_pass(ready)

    def _propose(self, history: list[int], spare: int, source: int, depth: int) -> mx.array | None:
        proposer = self._proposers[source]
        if depth > spare:
            depth = max(each for each in proposer.depths if each <= spare)
        return proposer.propose(history, depth)

    def _extend(self, history: list[int], decoded: Decoded, constraint: Constraint | None) -> None:
        history += decoded.tokens
        if constraint:
            constraint.advance([token for token in decoded.tokens if token not in self._stop_ids])


def _release_outgrown(old_length: int, new_length: int) -> None:
    if old_length // _RELEASE_EVERY != new_length // _RELEASE_EVERY:
        mx.clear_cache()
