"""A private Ollama server that holds SmolLM2-1.7B-Instruct. It never touches the user's own."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
MODEL = "smollm2-1.7b"
MODELFILE = '''\
FROM ./weights
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
# Ollama's Chat Completions route overrides a model's temperature, but not this.
PARAMETER top_k 1
PARAMETER num_ctx 8192
'''


@dataclass(frozen=True)
class Ollama:
    folder: Path
    port: int
    model: str = MODEL

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def env(self):
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "OLLAMA_HOST": f"127.0.0.1:{self.port}",
            "OLLAMA_MODELS": str(self.folder / "models"),
            "OLLAMA_NO_CLOUD": "1",
        }

    def run(self, *arguments, cwd=None):
        command = ["ollama", *arguments]
        return subprocess.run(command, cwd=cwd, env=self.env, capture_output=True, text=True)


@pytest.fixture(scope="session")
def ollama():
    if not shutil.which("ollama"):
        pytest.fail(
            "`ollama` is not on PATH. Install it from https://ollama.com/download, "
            "or add the folder that holds it to PATH.",
            pytrace=False,
        )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    server = Ollama(cache / "generalist" / "ollama", free_port())
    server.folder.mkdir(parents=True, exist_ok=True)
    log = server.folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            ["ollama", "serve"], env=server.env, stdout=output, stderr=output, process_group=0
        )
    try:
        wait_until_listening(server, process, log)
        if server.run("show", MODEL).returncode != 0:
            import_model(server)
        yield server
    finally:
        stop(process)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until_listening(server, process, log):
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", server.port)):
            return
        time.sleep(0.1)
    pytest.fail(f"Ollama did not start:\n{log.read_text(errors='replace')}", pytrace=False)


def import_model(server):
    # Only `nox -s live` installs this, and every other run collects this file too.
    from huggingface_hub import snapshot_download

    files = ["config.json", "*_config.json", "*token*.json", "model.safetensors"]
    snapshot = snapshot_download(REPOSITORY, allow_patterns=files, ignore_patterns="*/*")
    with tempfile.TemporaryDirectory(dir=server.folder) as staging:
        # Ollama refuses the symbolic links that a snapshot is made of.
        shutil.copytree(snapshot, Path(staging, "weights"), copy_function=link_or_copy)
        Path(staging, "Modelfile").write_text(MODELFILE)
        created = server.run("create", MODEL, "--quantize", "q8_0", cwd=staging)
    if created.returncode != 0:
        pytest.fail(f"Ollama could not import the model:\n{created.stderr[-2000:]}", pytrace=False)


def link_or_copy(source, target):
    try:
        Path(target).hardlink_to(Path(source).resolve())
    except OSError:
        shutil.copyfile(source, target)


def stop(process):
    """End the server, and the model runner that it started."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(15)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
