"""The agents under test: how to start each one against a server, and how it runs a command."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from generalist.conformance import Call

PEER_PACKAGES = ("@earendil-works/pi-coding-agent@1.11.0", "@openai/codex@0.177.3")
OLDEST_NODE = (22, 19)
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PEERS = CACHE / "generalist" / "peers" / "-".join(p.rpartition("/")[2] for p in PEER_PACKAGES)
PI_PROGRAM = PEERS / "node_modules" / ".bin" / "pi"
CODEX_PROGRAM = PI_PROGRAM.with_name("codex")


@dataclass(frozen=True)
class Agent:
    name: str
    command: tuple[str | Path, ...]
    """Does one task, given as a further argument, and exits."""
    interactive: tuple[str | Path, ...]
    """Converses on a terminal, and shows the model's name once it is ready."""
    configure: Callable[[Path, str], dict[str, str]]
    """Given a home folder and the server's URL, writes settings and returns the environment."""
    shell_call: Callable[[str], Call]
    """The call with which a model runs a shell command and sees its output."""


def configure_pi(
    home: Path, url: str, model: str = "scripted", window: int = 200_000
) -> dict[str, str]:
    """Offer pi the model as `bench/MODEL`, and return the variables that keep it offline."""
    provider = {
        "api": "openai-completions",
        "baseUrl": url,
        "apiKey": "unused",
        "models": [{"id": model, "contextWindow": window}],
    }
    settings = home / ".pi" / "agent"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "models.json").write_text(json.dumps({"providers": {"bench": provider}}))
    return {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}


GENERALIST = Agent(
    "generalist",
    (Path(sysconfig.get_path("scripts"), "generalist"), "run", "--local=scripted", "--policy=yolo"),
    (Path(sysconfig.get_path("scripts"), "generalist"), "--local=scripted", "--policy=yolo"),
    lambda home, url: {"OPENAI_BASE_URL": url, "OLLAMA_HOST": "127.0.0.1:0"},
    lambda command: Call("python", {"code": f"print(tools.bash({command!r}))"}),
)
LINE_MODE = replace(
    GENERALIST,
    name="generalist-repl",
    interactive=(
        Path(sysconfig.get_path("scripts"), "generalist-repl"),
        *GENERALIST.interactive[1:],
    ),
)
PI = Agent(
    "pi",
    (PI_PROGRAM, "--model", "bench/scripted", "--print"),
    (PI_PROGRAM, "--model", "bench/scripted"),
    configure_pi,
    lambda command: Call("bash", {"command": command}),
)


def install_peers() -> None:
    if not (shutil.which("npm") and shutil.which("node") and _node_version() >= OLDEST_NODE):
        oldest = ".".join(map(str, OLDEST_NODE))
        sys.exit(f"pi needs Node.js {oldest} or newer. Put its `node` and `npm` first on PATH.")
    # npm writes its lock file last, so an install that was cut short is done again.
    if PI_PROGRAM.exists() and (PEERS / "package-lock.json").exists():
        return
    PEERS.mkdir(parents=True, exist_ok=True)
    options = [f"--prefix={PEERS}", "--ignore-scripts", "--no-audit", "--no-fund"]
    command = ["npm", "install", *options, *PEER_PACKAGES]
    if subprocess.call(command, stdout=sys.stderr) != 0:
        sys.exit(f"npm could not install the peers into {PEERS}. Its reason is above.")


def _node_version() -> tuple[int, ...]:
    printed = subprocess.check_output(["node", "--version"], text=True)
    return tuple(map(int, re.findall(r"\d+", printed)))
