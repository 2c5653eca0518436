"""Judging and wording what the embedded engine measures of itself."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from importlib.util import find_spec

from generalist.cli._upkeep.doctor.finding import Finding
from generalist.cli._wiring.setup import Setup
from generalist.core import Notice, Progress
from generalist.core._internal import byte_size
from generalist.host.installation import add_extra_command
from generalist.inference_mlx import EmbeddedProvider, EngineSettings
from generalist.inference_mlx._internal import (
    Absent,
    Comparison,
    Loaded,
    PeakMemory,
    Reference,
    Result,
    measure,
)


async def check_engine(setup: Setup) -> AsyncGenerator[Finding | Progress, None]:
    """Measure the embedded model that the settings choose, or else the default one."""
    agent = setup.config.agent
    is_chosen = (agent.provider or "").strip().lower() == EmbeddedProvider.name
    if not (find_spec("mlx") and find_spec("mlx_lm")):
        fix = add_extra_command("mlx")
        yield Finding("engine", "problem" if is_chosen else "note", "It is not installed", fix)
        return
    name = agent.model if is_chosen else None
    models = setup.location.profile.folder / "cache/models"
    items = measure(name, setup.config[EngineSettings], models, setup.environment.merged)
    async with aclosing(items):
        async for item in items:
            if isinstance(item, Progress):
                yield item
            else:
                for finding in _findings(item, is_named=bool(name)):
                    yield finding


def _findings(result: Result, *, is_named: bool) -> Iterator[Finding]:
    match result:
        case Notice(text):
            yield Finding("engine", "note", text)
        case Absent(model):
            detail = f"{model} is not downloaded, so it was not tried"
            fix = "Use it once with --embedded, or name one that you have with --model"
            yield Finding("model", "problem" if is_named else "note", detail, fix)
        case Loaded():
            yield _about_loading(result)
        case Reference():
            yield _about_reference(result)
        case Comparison():
            yield from _about_comparison(result)
        case PeakMemory(process, arrays):
            detail = f"At most {byte_size(process)} resident, and {byte_size(arrays)} in MLX"
            yield Finding("memory", "ok", detail)


def _about_loading(loaded: Loaded) -> Finding:
    head = "an" if loaded.has_mtp_head else "no"
    detail = (
        f"{loaded.model} loaded on {loaded.device} in {loaded.seconds:.1f} s, "
        f"with {head} MTP head and a window of {loaded.window:,} tokens"
    )
    return Finding("model", "ok", detail)


def _about_reference(reference: Reference) -> Finding:
    if reference.found == reference.expected:
        return Finding("reference", "ok", f"The tokens are Ollama's: {reference.found}")
    detail = (
        f"The tokens are {reference.found}, and Ollama's were {reference.expected}. "
        f"That is a fault unless `ollama list` shows another id than {reference.pack_id}"
    )
    return Finding("reference", "problem", detail)


def _about_comparison(comparison: Comparison) -> Iterator[Finding]:
    name = comparison.name
    plain = comparison.plain
    guessing = comparison.speculative
    yield Finding(
        f"{name}, prefill",
        "ok",
        f"{plain.prefill_rate:.1f} tokens/s over {plain.prompt_tokens:,} tokens",
    )
    if not (plain.decode_rate and guessing.decode_rate):
        yield Finding(f"{name}, decoding", "note", "The reply was too short to time")
    else:
        yield Finding(
            f"{name}, decoding",
            "ok",
            f"{plain.decode_rate:.1f} tokens/s plain and {guessing.decode_rate:.1f} speculative "
            f"({guessing.decode_rate / plain.decode_rate:.2f}x) over {plain.reply_tokens} tokens",
        )
    share = f" ({guessing.accepted / guessing.drafted:.0%})" if guessing.drafted else ""
    accepted = f"{guessing.accepted} of {guessing.drafted} guesses{share}"
    yield Finding(f"{name}, acceptance", "ok", accepted)
    yield _about_replies(comparison)


def _about_replies(comparison: Comparison) -> Finding:
    check = f"{comparison.name}, reply"
    plain = comparison.plain.text
    guessed = comparison.speculative.text
    if plain == guessed:
        return Finding(check, "ok", f"The same both ways: {plain[:60]!r}")
    pairs = enumerate(zip(plain, guessed, strict=False))
    shorter = min(len(plain), len(guessed))
    at = next((index for index, (one, other) in pairs if one != other), shorter)
    detail = f"They differ from character {at}: {plain[at:][:40]!r} and {guessed[at:][:40]!r}"
    if comparison.must_be_equal:
        return Finding(check, "problem", detail)
    return Finding(check, "note", f"{detail}. A GPU's rounding can flip a near tie")
