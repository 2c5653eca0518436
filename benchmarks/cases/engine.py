"""The embedded engine beside stock mlx-lm and Ollama. It runs only when named."""

import json
import platform
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from generalist.inference_mlx import EmbeddedProvider

from ..engine.quiet import quiet_machine
from ..figures import Figure
from ..trial import TrialFailed

REPLICAS = 3
RESULTS = Path("build/benchmarks/engine.json")
_SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_RATES = {
    "prefill at 1,000 tokens": ("long", "prefill_rate"),
    "decode after a short prompt": ("prose", "decode_rate"),
    "decode at 1,000 tokens": ("long", "decode_rate"),
}
_WARM_STARTS = {"second turn": ("ours", "second turn"), "restart": ("restarted", "long")}
_Samples = dict[str, list[dict[str, dict[str, Any]]]]


def measure_chosen(options: Namespace) -> Iterator[Figure]:
    """With no --model: the default one if that is an installed pack, or else a small one."""
    default = EmbeddedProvider().model
    model = options.model or (default if ":" in default else _SMALL_MODEL)
    contestants = ["ours", "restarted", "plain"]
    if ":" not in model:  # mlx-lm cannot read a pack
        contestants += ["stock", "draft"]
    if shutil.which("ollama"):
        contestants.append("ollama")
    samples: _Samples = {name: [] for name in contestants}
    for replica in range(REPLICAS):
        with tempfile.TemporaryDirectory() as checkpoints:
            for name in contestants:
                print(f"  {model}: {name}, {replica + 1} of {REPLICAS}", file=sys.stderr)
                samples[name].append(_sample(name, model, checkpoints))
    _save(model, samples)
    yield from _figures(samples)


def _sample(contestant: str, model: str, checkpoints: str) -> dict[str, dict[str, Any]]:
    command = [sys.executable, "-m", "benchmarks.engine.contestants", contestant, model]
    # Ollama's runner is no child that we reap, so its work would count as another program's.
    with quiet_machine(throughout=contestant != "ollama"):
        done = subprocess.run([*command, checkpoints], capture_output=True, text=True)
    if done.returncode:
        raise TrialFailed(f"{contestant} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def _save(model: str, samples: _Samples) -> None:
    versions = {name: version(name) for name in ("mlx", "mlx-lm")}
    record = {"version": 1, "model": model, "platform": platform.platform(), "packages": versions}
    RESULTS.parent.mkdir(parents=True, exist_ok=True)
    RESULTS.write_text(json.dumps(record | {"samples": samples}, indent=1))
    print(f"The raw results are in {RESULTS}.", file=sys.stderr)


def _figures(samples: _Samples) -> Iterator[Figure]:
    def middle(contestant: str, task: str, key: str) -> float:
        return float(median(sample[task][key] for sample in samples[contestant]))

    def ratio(one: str, other: str, task: str, key: str) -> float | None:
        known = one in samples and other in samples
        return middle(one, task, key) / middle(other, task, key) if known else None

    for label, rate in _RATES.items():
        for name in ("plain", "stock", "ollama"):
            if name in samples:
                yield Figure(f"{label}, {name}", middle(name, *rate), "tok/s")
        least = 10 if "prefill" in label else 2
        yield Figure(f"{label}, plain to stock", ratio("plain", "stock", *rate), "x", least=least)
        yield Figure(f"{label}, ours to ollama", ratio("ours", "ollama", *rate), "x")
    edit = ("edit", "decode_rate")
    yield Figure("copy-heavy edit, ours", middle("ours", *edit), "tok/s")
    yield Figure("copy-heavy edit, ours to plain", ratio("ours", "plain", *edit), "x", least=2)
    yield Figure("copy-heavy edit, ours to ollama", ratio("ours", "ollama", *edit), "x")
    for task in ("prose", "long"):
        speed = ratio("ours", "plain", task, "decode_rate")
        yield Figure(f"speculation to plain, {task}", speed, "x", least=0.95)
    speed = ratio("draft", "plain", "prose", "decode_rate")
    yield Figure("a draft model that cannot win, to plain", speed, "x", least=0.95)

    cold = middle("ours", "long", "first_token_seconds")
    yield Figure("loading the model", middle("ours", "load", "seconds"), "s")
    yield Figure("first token, cold", cold * 1000, "ms")
    for label, warm in _WARM_STARTS.items():
        sooner = cold / middle(*warm, "first_token_seconds")
        yield Figure(f"first token, times sooner on a {label}", sooner, "x", least=5)
    yield Figure("replies that differ from plain decoding", _differing(samples), "replies", 0)


def _differing(samples: _Samples) -> int:
    plain = samples["plain"][0]
    return sum(
        reply["text_digest"] != plain[task]["text_digest"]
        for name in samples.keys() - {"stock", "ollama"}
        for sample in samples[name]
        for task, reply in sample.items()
        if "text_digest" in reply and task in plain
    )
