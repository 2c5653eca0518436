import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from chat_platforms import free_port


@pytest.fixture
def until():
    def until(condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return result

    return until


@pytest.fixture
def operator(user):
    """A user whose background worker ends with the test."""
    user.configure('[agent]\nprovider = "local"\nmodel = "m"\n')
    user.json = lambda *words, **more: json.loads(user.main(*words, "--json", **more).stdout)
    user.worker = lambda: int((user.home / ".generalist/jobs/worker.lock").read_text())
    yield user
    if (user.home / ".generalist/jobs/worker.lock").exists():
        user.configure("")
        assert user.main("jobs", "worker", "--stop").returncode == 0


@pytest.fixture
def postgresql():
    """A real server, with its `url`."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (installed and installed[-1])
    assert initdb, "Install PostgreSQL, as .ci/run does."
    programs = Path(initdb).resolve().parent
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        # It refuses to run as root.
        owner = {"user": "nobody"} if Path(folder).owner() == "root" else {}
        if owner:
            shutil.chown(folder, **owner)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL, **owner)

        run("initdb", "-U", "jobs", "--auth=trust", "--no-sync", "-E", "UTF8", "--locale=C")
        server = SimpleNamespace(
            url=f"postgresql://jobs:hunter2-hunter2@127.0.0.1:{port}/postgres",
            start=lambda: run(
                "pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k ''", "start"
            ),
            stop=lambda: run("pg_ctl", "-m", "fast", "stop"),
        )
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture
def gateway(operator, until):
    """Starts it on some platforms, and returns once all are listening."""
    log = operator.home / "gateway.log"

    def start(*platforms, flags=("--policy", "yolo"), each="", more="", listening=None):
        sections = (f"[channels.{p.name}]\n{p.config}\n{each}\n" for p in platforms)
        operator.configure(f'[agent]\nprovider = "local"\nmodel = "m"\n{"".join(sections)}{more}')
        operator.env |= {key: value for p in platforms for key, value in p.keys.items()}
        with log.open("w") as output:
            process = operator.start("gateway", "start", *flags, stderr=output)
        wanted = len(platforms) if listening is None else listening
        until(lambda: log.read_text().count("Listening") >= wanted or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return process

    start.log = log.read_text
    yield start
    assert "Traceback" not in (log.read_text() if log.exists() else "")
