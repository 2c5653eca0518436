import json
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest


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
def free_port():
    def free_port():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    return free_port


@pytest.fixture
def boss(user):
    """A user whose background worker ends with the test."""
    user.configure('[agent]\nprovider = "local"\nmodel = "m"\n')
    user.json = lambda *words, **more: json.loads(user.run(*words, "--json", **more).stdout)
    user.worker = lambda: int((user.home / ".generalist/jobs/worker.lock").read_text())
    yield user
    if (user.home / ".generalist/jobs/worker.lock").exists():
        user.configure("")
        assert user.run("jobs", "worker", "--stop").returncode == 0


@pytest.fixture
def postgresql(free_port):
    """A real server, with its `url`."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (installed and installed[-1])
    assert initdb, "Install PostgreSQL, as .ci/run does."
    programs, port = Path(initdb).resolve().parent, free_port()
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
