"""Timing one model with and without speculation. Importing this imports MLX."""

import math
import resource
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeAlias

import mlx.core as mx

from generalist.core import Progress, Request, UserMessage
from generalist.inference_mlx._chat.format import ChatFormat
from generalist.inference_mlx._contracts import Decoded, LoadedModel, Prefilled, Prompt
from generalist.inference_mlx._decoding.decoder import TokenDecoder
from generalist.inference_mlx._loading.copies import FourBitCopy
from generalist.inference_mlx._loading.defaults import default_model
from generalist.inference_mlx._loading.load import files_on_disk, load
from generalist.inference_mlx._loading.packs import PREFERRED_PACK
from generalist.inference_mlx._loading.sources import FourBit, find_source, name_of, readable
from generalist.inference_mlx._measuring.results import (
    Absent,
    Comparison,
    Loaded,
    PeakMemory,
    Reference,
    Result,
    TimedReply,
)
from generalist.inference_mlx._settings import EngineSettings

_Send: TypeAlias = Callable[[Result], None]

_REPLY_TOKENS = 128
_WARM_UP_TOKENS = 16
_REPLY_SECONDS = 25
_FUNCTIONS = "\n\n".join(
    f'def total_{name}(orders):\n    """Add up the {name} of the orders that were paid for."""\n'
    f'    return sum(order["{name}"] for order in orders if order["paid"])'
    for name in ("price", "weight", "tax", "discount", "postage", "volume")
)
# Guessing from earlier text helps only with the second. An MTP head should help with both.
_PROMPTS = {
    "prose": "Explain in three paragraphs how a hash table works, and when it is slow.",
    "an edit": f"```python\n{_FUNCTIONS}\n```\n\nRepeat this code, with `tax` renamed to `duty`.",
}
# Ollama 0.32.13 and the Rust generalist both went on from token 42 with these, on an M4 Pro. See
# benchmarks/embedded_inference/results/cached_decode.json in SamuelSchlesinger/generalist.
_REFERENCE_PROMPT = [42]
_REFERENCE_REPLY = [1219, 73]
_REFERENCE_PACK_ID = "5642e97495e1"


def measure_model(
    name: str | None,
    settings: EngineSettings,
    models: Path,
    environment: Mapping[str, str],
    send: _Send,
) -> None:
    name = name or default_model(environment).name
    started = time.perf_counter()
    target = _load_if_present(name, models, environment, send)
    if not target:
        return
    send(Loaded(name, _device(), time.perf_counter() - started, bool(target.mtp), target.window))

    speculation = "auto" if settings.speculation == "off" else settings.speculation
    draft = None
    if settings.draft_model and speculation in ("auto", "draft"):
        draft = _load_if_present(settings.draft_model, models, environment, send)
    greedy = settings.changed(temperature=0.0, speculation="off")
    plain = TokenDecoder(target, None, greedy, None)
    guessing = greedy.changed(speculation=speculation)
    speculative = TokenDecoder(target, draft, guessing, None)

    if name == PREFERRED_PACK:
        steps = plain.generate(Prompt(_REFERENCE_PROMPT, 0, 0), len(_REFERENCE_REPLY))
        found = [token for step in steps if isinstance(step, Decoded) for token in step.tokens]
        send(Reference(found, _REFERENCE_REPLY, _REFERENCE_PACK_ID))
    _compare(target, plain, speculative, send)
    send(PeakMemory(_peak_resident_bytes(), mx.get_peak_memory()))


def _load_if_present(
    name: str, models: Path, environment: Mapping[str, str], send: _Send
) -> LoadedModel | None:
    source = find_source(name, environment)
    original = source.original if isinstance(source, FourBit) else source
    with readable(name):
        files = files_on_disk(original)
        has_copy = source is not original and FourBitCopy(name_of(original), models).find(files)
    if not (files or has_copy):
        send(Absent(name))
        return None
    send(Progress(f"Loading {name}"))
    # A 4-bit copy that is still to be made goes to a temporary folder, and not to the user's.
    return load(source, send, models=models if has_copy else None)


def _compare(
    target: LoadedModel, plain: TokenDecoder, speculative: TokenDecoder, send: _Send
) -> None:
    chat = ChatFormat(target)
    timed = partial(_time_reply, target, send)

    def render(text: str) -> Prompt:
        return chat.render(Request("", (UserMessage(text),)), "none")

    # The first passes compile kernels, which must not count against either way of decoding.
    warm_up = render("Repeat this: " + "one two three four, " * 4)
    for decoder in (plain, speculative):
        timed(decoder, warm_up, _WARM_UP_TOKENS, "Warming up")
    for name, text in _PROMPTS.items():
        prompt = render(text)
        without = timed(plain, prompt, _REPLY_TOKENS, f"Writing {name}", seconds=_REPLY_SECONDS)
        # A slow machine may have cut that reply short, and this one must be as long.
        activity = f"Writing {name} with speculation"
        with_guesses = timed(speculative, prompt, without.reply_tokens, activity)
        send(Comparison(name, without, with_guesses, mx.default_device() == mx.cpu))


def _time_reply(
    target: LoadedModel,
    send: _Send,
    decoder: TokenDecoder,
    prompt: Prompt,
    most: int,
    activity: str,
    seconds: float = math.inf,
) -> TimedReply:
    """The reply ends after `most` tokens, or once decoding has taken `seconds`."""
    read = len(prompt.tokens)
    passes: list[Decoded] = []
    tokens: list[int] = []
    moments = [time.perf_counter()]
    with closing(decoder.generate(prompt, most)) as steps:
        for step in steps:
            if isinstance(step, Prefilled):
                read = len(prompt.tokens) - step.reused
            else:
                moments.append(time.perf_counter())
                passes.append(step)
                tokens += step.tokens
            send(Progress(activity, len(tokens), most, "tokens"))
            if passes and moments[-1] - moments[1] > seconds:
                break
    # The first token comes from reading the prompt, so it counts as a part of that.
    decoded = len(tokens) - len(passes[0].tokens)
    return TimedReply(
        text=target.tokenizer.decode(tokens),
        prompt_tokens=read,
        prefill_rate=read / (moments[1] - moments[0]),
        reply_tokens=len(tokens),
        decode_rate=decoded / (moments[-1] - moments[1]) if decoded else 0.0,
        drafted=sum(step.drafted for step in passes),
        accepted=sum(step.accepted for step in passes),
    )


def _device() -> str:
    is_cpu = mx.default_device() == mx.cpu
    name = "the CPU" if is_cpu else mx.device_info().get("device_name", "the GPU")
    return f"{name} (MLX {mx.__version__})"


def _peak_resident_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
