"""Tokens that result shaping saves on real outputs, made on the spot from this repository."""

import asyncio
import os
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from generalist.core import ToolCall
from generalist.tools import CompressionSettings, Shaping, Surroundings

from ..agents import Agent
from ..figures import Figure
from ..trial import TrialFailed

ROOT = Path(__file__).parents[2]
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAGE = """\
import pydoc, generalist.core as core
print(pydoc.html.page("core", pydoc.html.document(core.Session)))
"""
COMMANDS = {
    "grep -rn": "grep -rn --include=*.py 'raise ToolError' packages",
    "git log": "git log -20",
    "git log -p": "git log -p -3 -- packages/core",
    "pytest -v": "pytest -v -p no:cacheprovider packages/core/tests/test_gate.py",
    "uv pip list": "uv pip list --offline --format json",
    "ruff's JSON": "ruff check --isolated -e --select D103 --output-format json benchmarks",
    "pydoc's HTML": 'python -c "$PAGE"',
}


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    unit, count = _counter()
    before = 0
    after = 0
    slowest = 0.0
    with tempfile.TemporaryDirectory() as folder:
        surroundings = Surroundings(ROOT, Path(folder), Path(folder))
        shaping = Shaping(surroundings, CompressionSettings(enabled=True))
        for name, command in COMMANDS.items():
            text = _output(command)
            # HTML is shaped only where it was fetched, so that page is handed over as a fetch.
            call = ToolCall("1", "http_fetch" if "HTML" in name else "bash", {"command": command})
            began = time.perf_counter()
            shaped = shaping.shape(call, text)
            slowest = max(slowest, time.perf_counter() - began)
            whole = count(text)
            short = count(shaped)
            before = before + whole
            after = after + short
            yield Figure(f"saved of {whole:,} {unit}, {name}", 100 - 100 * short / whole, "%")
        asyncio.run(shaping.aclose())
    yield Figure(f"saved of {before:,} {unit}, all of them", 100 - 100 * after / before, "%")
    yield Figure("shaping the slowest of them", slowest * 1000, "ms")


def _counter() -> tuple[str, Callable[[str], int]]:
    """Tokens if the tokenizer is already in the Hugging Face cache, and otherwise bytes."""
    if find_spec("tokenizers") and find_spec("huggingface_hub"):
        from huggingface_hub import try_to_load_from_cache
        from tokenizers import Tokenizer

        if isinstance(path := try_to_load_from_cache(TOKENIZER, "tokenizer.json"), str):
            tokenizer = Tokenizer.from_file(path)
            return "SmolLM2 tokens", lambda text: len(tokenizer.encode(text).ids)
    return "bytes", lambda text: len(text.encode())


def _output(command: str) -> str:
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PAGE": PAGE}
    done = subprocess.run(
        ["sh", "-c", command], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    if done.returncode or not done.stdout:
        raise TrialFailed(f"`{command}` exited with {done.returncode}: {done.stderr[-500:]}")
    return done.stdout
