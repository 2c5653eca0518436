"""The product as people get it: from wheels and from Git, far from this checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from generalist.conformance import Call, Reply, ScriptedServer

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]
ROOT = Path(__file__).parent.parent
MEMBERS = sorted(path.name for path in ROOT.glob("packages/*"))


def run(*command, cwd, **variables):
    inherited = {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "PYTHONPATH")}
    done = subprocess.run(
        command,
        cwd=cwd,
        env=inherited | {"UV_PYTHON": sys._base_executable} | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "packages", folder / "packages", ignore=shutil.ignore_patterns("__py*"))
    for name in ("pyproject.toml", "uv.lock", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    author = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for words in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]):
        run("git", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheels(clone):
    run("uv", "build", "--all-packages", "--wheel", cwd=clone)
    return clone / "dist"


@pytest.fixture
def install(wheels, tmp_path):
    def install(name):
        # Each of ours is named by its file, so that no index can supply one in its place.
        ours = (f"{w.name.split('-')[0]} @ {w.as_uri()}" for w in wheels.glob("*.whl"))
        (tmp_path / "ours.txt").write_text("\n".join(ours))
        run("uv", "venv", "env", cwd=tmp_path)
        run("uv", "pip", "install", "-p", "env", "-c", "ours.txt", name, cwd=tmp_path)
        return tmp_path / "env/bin"

    return install


def do_the_main_job(programs, folder):
    (project := folder / "project").mkdir()
    script = Call("python", {"code": "tools.write_file('out', tools.bash('echo installed'))"})
    with ScriptedServer(Reply(calls=[script]), "Written.") as server:
        command = programs / "generalist", "run", "--local=m", "--policy=yolo", "go"
        assert run(*command, cwd=project, OPENAI_BASE_URL=server.openai_url) == "Written.\n"
    assert (project / "out").read_text() == "installed\n"
    assert "debugging" in run(programs / "generalist", "skills", "list", cwd=project)
    assert "/skills" in run(
        programs / "generalist-repl",
        "--local=m",
        "/help",
        cwd=project,
        OPENAI_BASE_URL=server.openai_url,
    )
    listed = json.loads(run(programs / "generalist", "tools", "list", "--json", cwd=project))
    return {tool["name"]: tool for tool in listed}


def test_the_wheels_do_the_main_job(install, tmp_path):
    tools = do_the_main_job(install("generalist-agent"), tmp_path)
    assert ".[jobs]" in tools["cron_add"]["detail"]


@pytest.mark.parametrize("extras", ["", "[acp,jobs,telegram,webhook]"])
def test_a_tool_install_from_git_does_the_main_job(clone, tmp_path, extras):
    folders = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    source = f"git+{clone.as_uri()}"
    wanted = f"generalist-agent{extras} @ {source}" if extras else source
    run("uv", "tool", "install", wanted, cwd=tmp_path, **folders)
    assert do_the_main_job(tmp_path / "bin", tmp_path)["cron_add"]["ready"] == bool(extras)


@pytest.mark.parametrize("member", MEMBERS)
def test_each_member_runs_its_example_alone(install, tmp_path, member):
    programs = install(f"generalist-{member}" + "[cpu]" * (member == "inference-mlx"))
    readme = (ROOT / "packages" / member / "README.md").read_text()
    example = re.search(r"^```python\n(.*?)^```$", readme, re.DOTALL | re.MULTILINE)[1]
    with ScriptedServer("Hello.") as server:
        run(programs / "python", "-c", example, cwd=tmp_path, OPENAI_BASE_URL=server.openai_url)
    if member == "core":
        listed = json.loads(run("uv", "pip", "list", "-p", "env", "--format=json", cwd=tmp_path))
        names = {package["name"].split("-")[0] for package in listed}
        assert names == {"generalist", "pydantic", "annotated", "typing", "charset"}
