"""An Ollama server of our own, for benchmarks and live tests. It never touches the user's."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "generalist"
_HOME = CACHE / "ollama"


@dataclass(frozen=True)
class Ollama:
    port: int
    store: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def env(self) -> dict[str, str]:
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(_HOME),
            "OLLAMA_HOST": f"127.0.0.1:{self.port}",
            "OLLAMA_MODELS": str(self.store),
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_NOPRUNE": "1",
        }

    def run(self, *arguments: str, cwd: str | None = None) -> subprocess.CompletedProcess[str]:
        command = ["ollama", *arguments]
        return subprocess.run(command, cwd=cwd, env=self.env, capture_output=True, text=True)

    def ensure(self, name: str, repository: str, modelfile: str = "", quantize: str = "") -> None:
        """Import a Hugging Face model as `name`, unless that is done."""
        if self.run("show", name).returncode == 0:
            return
        with tempfile.TemporaryDirectory(dir=_HOME) as staging:
            # Ollama refuses the symbolic links that a snapshot is made of.
            shutil.copytree(snapshot(repository), Path(staging, "weights"), copy_function=_link)
            Path(staging, "Modelfile").write_text(f"FROM ./weights\n{modelfile}")
            options = ["--quantize", quantize] if quantize else []
            created = self.run("create", name, *options, cwd=staging)
        if created.returncode != 0:
            raise RuntimeError(f"Ollama could not import {repository}:\n{created.stderr[-2000:]}")

    def smollm2(self) -> str:
        """The name of SmolLM2-1.7B at 8 bits, decoding greedily. The first call downloads it."""
        modelfile = Path(__file__).with_name("smollm2.Modelfile").read_text()
        self.ensure(
            name := "smollm2-1.7b-tools", "HuggingFaceTB/SmolLM2-1.7B-Instruct", modelfile, "q8_0"
        )
        return name

    def weights(self, name: str) -> Path:
        """The model's GGUF file."""
        lines = self.run("show", name, "--modelfile").stdout.splitlines()
        return next(Path(line.removeprefix("FROM ")) for line in lines if line.startswith("FROM "))


def snapshot(repository: str) -> str:
    from huggingface_hub import snapshot_download

    files = ["*.json", "*.jinja", "model*.safetensors"]
    return str(snapshot_download(repository, allow_patterns=files, ignore_patterns="*/*"))


@contextmanager
def private_ollama(store: Path = _HOME / "models") -> Iterator[Ollama]:
    server = Ollama(free_port(), store)
    _HOME.mkdir(parents=True, exist_ok=True)
    with serving(["ollama", "serve"], server.env, server.port, _HOME / "server.log"):
        yield server


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def serving(command: Sequence[str], env: Mapping[str, str], port: int, log: Path) -> Iterator[None]:
    """Run a server until the block ends, and then end it and all that it started."""
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output, process_group=0)
    try:
        if not _comes_up(process, port):
            raise RuntimeError(f"{command[0]} did not start:\n{log.read_text(errors='replace')}")
        yield
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _comes_up(process: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True
        time.sleep(0.1)
    return False


def _link(source: str, target: str) -> None:
    try:
        Path(target).hardlink_to(Path(source).resolve())
    except OSError:
        shutil.copyfile(source, target)
