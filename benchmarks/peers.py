"""The pinned releases of the other agents: installing them, and saying when they are old."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

PINS = {"@earendil-works/pi-coding-agent": "1.11.0", "@openai/codex": "0.177.4"}
OLDEST_NODE = (22, 19)
REGISTRY_SECONDS = 20
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PACKAGES = [f"{name}@{version}" for name, version in PINS.items()]
FOLDER = CACHE / "generalist" / "peers" / "-".join(p.rpartition("/")[2] for p in PACKAGES)
PROGRAMS = FOLDER / "node_modules" / ".bin"


def install_peers() -> None:
    if not (shutil.which("npm") and shutil.which("node") and _node_version() >= OLDEST_NODE):
        oldest = ".".join(map(str, OLDEST_NODE))
        sys.exit(f"pi needs Node.js {oldest} or newer. Put its `node` and `npm` first on PATH.")
    # npm writes its lock file last, so an install that was cut short is done again.
    if PROGRAMS.exists() and (FOLDER / "package-lock.json").exists():
        return
    FOLDER.mkdir(parents=True, exist_ok=True)
    options = [f"--prefix={FOLDER}", "--ignore-scripts", "--no-audit", "--no-fund"]
    command = ["npm", "install", *options, *PACKAGES]
    if subprocess.call(command, stdout=sys.stderr) != 0:
        sys.exit(f"npm could not install the peers into {FOLDER}. Its reason is above.")


def pin_notes() -> list[str]:
    """A sentence for each pin, saying how it stands with the registry that npm is set to use."""
    return [_pin_note(name, version) for name, version in PINS.items()]


def _pin_note(name: str, pinned: str) -> str:
    latest = _ask_registry(name, "version")
    if not latest:
        return f"{name} {pinned} may be out of date: `npm view {name}` got no answer."
    if _numbers(latest) > _numbers(pinned):
        return f"{name} {pinned} is BEHIND its registry's {latest}. Raise it in {__file__}."
    # A package that has changed its name stays the latest under the old one.
    if reason := _ask_registry(name, "deprecated"):
        return f"{name} {pinned} is DEPRECATED: {reason!r}. Replace it in {__file__}."
    return f"{name} {pinned} is up to date."


def _ask_registry(name: str, field: str) -> str:
    """A field of the package's latest release, or nothing if npm cannot tell."""
    command = ["npm", "view", "--fetch-retries=0", "--json=false", f"{name}@latest", field]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=REGISTRY_SECONDS)
    except subprocess.TimeoutExpired:
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""


def _node_version() -> tuple[int, ...]:
    return _numbers(subprocess.check_output(["node", "--version"], text=True))


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))
