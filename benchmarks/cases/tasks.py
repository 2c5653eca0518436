"""20 small terminal tasks for a real model. It runs only when named."""

import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ..figures import Figure
from ..private_ollama import private_ollama
from ..report import FOLDER
from ..tasks.attempt import FORMATS, Desk
from ..tasks.held_out import HELD_OUT
from ..tasks.practice import PRACTICE
from ..trial import TrialFailed

HALVES = {"practice": PRACTICE, "held-out": HELD_OUT}
LIMITS = ("--max-turns=12", "--timeout=600")
# It seldom recovers after a few rounds, and on a CPU each is slow.
SMALL_LIMITS = ("--max-turns=4", "--max-tokens=256", "--timeout=600")


def measure_chosen(options: Namespace) -> Iterator[Figure]:
    (transcripts := FOLDER / "tasks").mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        desk = _desk(stack, options)
        for format in [options.format] if options.format else FORMATS:
            for half in [options.half] if options.half else HALVES:
                results = []
                for task in HALVES[half]:
                    transcript = transcripts / f"{format}-{task.name.replace(' ', '-')}.jsonl"
                    results.append(result := desk.attempt(task, format, transcript))
                    print(f"{format}, {task.name}: {result}", file=sys.stderr)
                label = f"{len(results)} {half} tasks, {format}"
                for name in ("solved", "rounds", "tokens"):
                    yield Figure(f"{label}, {name}", sum(getattr(r, name) for r in results), "")


def _desk(stack: ExitStack, options: Namespace) -> Desk:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tasks", dir="/tmp")))
    chosen = [
        f"--{name}={value}" for name in ("provider", "model") if (value := getattr(options, name))
    ]
    if chosen:
        return Desk(folder, [*chosen, *LIMITS], {})
    if not shutil.which("ollama"):
        raise TrialFailed("Give --provider and --model, or install Ollama to use SmolLM2.")
    ollama = stack.enter_context(private_ollama())
    flags = [f"--local={ollama.smollm2()}", *SMALL_LIMITS]
    return Desk(folder, flags, {"OPENAI_BASE_URL": f"{ollama.url}/v1"})
