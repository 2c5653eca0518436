import os
import subprocess
import sys
from pathlib import Path

import pytest

from generalist.conformance import Call, Reply, ScriptedServer


class User:
    """Somebody at a shell in a project, whose every provider is the scripted server."""

    def __init__(self, server, home, project):
        self.server, self.home, self.project = server, home, project
        self.env = {
            **os.environ,
            "OPENAI_BASE_URL": server.openai_url,
            "OPENROUTER_BASE_URL": server.openai_url,
            "ANTHROPIC_BASE_URL": server.anthropic_url,
        }
        self.started = []

    def start(self, *arguments, env=(), cwd=None, program="generalist", **streams):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [Path(sys.executable).with_name(program), *map(str, arguments)],
            cwd=cwd or self.project,
            env={**self.env, **dict(env)},
            start_new_session=True,
            **{**pipes, **streams},
        )
        self.started.append(process)
        return process

    def run(self, *arguments, piped=None, **options):
        if piped is not None:
            options["stdin"] = subprocess.PIPE
        return self.finish(self.start(*arguments, **options), piped)

    def finish(self, process, piped=None):
        out, err = ((text or b"").decode() for text in process.communicate(piped, timeout=60))
        assert "Traceback" not in err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def configure(self, content):
        path = self.home / ".generalist" / "config.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    @property
    def sent(self):
        return self.server.requests[-1].body

    @property
    def prompts(self):
        return self.server.requests[-1].prompts


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server
    assert server.rejections == []


@pytest.fixture
def user(server, home, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    user = User(server, home, project)
    yield user
    for process in user.started:
        with process:
            process.kill()


@pytest.fixture
def script():
    return lambda code, text="": Reply(text, [Call("python", {"code": code})])
