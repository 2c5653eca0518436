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


def commit_all(folder):
    author = "-c", "user.name=test", "-c", "user.email=test@example.com"
    run("git", "add", ".", cwd=folder)
    run("git", *author, "commit", "--no-gpg-sign", "-m", "All", cwd=folder)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "packages", folder / "packages", ignore=shutil.ignore_patterns("__py*"))
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name in ("pyproject.toml", "uv.lock", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    run("git", "init", cwd=folder)
    commit_all(folder)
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
    return list_tools(programs, project)


def list_tools(programs, folder):
    listed = json.loads(run(programs / "generalist", "tools", "list", "--json", cwd=folder))
    return {tool["name"]: tool for tool in listed}


def follow_advice(unavailable_tool, folder, **variables):
    [command] = re.findall("`(.*)`", unavailable_tool["detail"])
    run("sh", "-c", command, cwd=folder, **variables)


@pytest.fixture
def folders(tmp_path):
    """The variables that have `uv tool` install into the test's folder."""
    return {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}


def test_the_wheels_do_the_main_job(install, tmp_path):
    programs = install("generalist-agent")
    tools = do_the_main_job(programs, tmp_path)
    follow_advice(tools["cron_add"], tmp_path)
    assert list_tools(programs, tmp_path)["cron_add"]["ready"]
    # A command that named the package would get whatever a public index has under that name.
    assert run(programs / "generalist", "update", cwd=tmp_path) == ""


def test_a_tool_from_git_does_the_main_job_and_adds_an_extra_to_what_it_has(
    clone, tmp_path, folders
):
    wanted = f"generalist-agent[acp,telegram,webhook] @ git+{clone.as_uri()}"
    extension = clone / "examples/word-count"
    run("uv", "tool", "install", wanted, "--with", extension, cwd=tmp_path, **folders)
    tools = do_the_main_job(tmp_path / "bin", tmp_path)

    follow_advice(tools["cron_add"], tmp_path, **folders)

    tools = list_tools(tmp_path / "bin", tmp_path)
    assert tools["cron_add"]["ready"]
    assert tools["count_words"]["ready"]
    python = tmp_path / "tools/generalist-agent/bin/python"
    run(python, "-c", "import acp, telegram, standardwebhooks", cwd=tmp_path)


def test_installing_again_after_a_pull_gives_the_new_code(clone, tmp_path, folders):
    run("git", "clone", clone, "mine", cwd=tmp_path)
    mine = tmp_path / "mine"
    run("uv", "tool", "install", ".", cwd=mine, **folders)
    for package in mine.glob("packages/*/src/generalist/*"):
        (package / "pulled.txt").touch()
    commit_all(mine)

    run("uv", "tool", "install", ".", cwd=mine, **folders)

    installed = list(tmp_path.glob("tools/*/lib/*/site-packages/generalist/*"))
    assert installed
    assert [each.name for each in installed if not (each / "pulled.txt").exists()] == []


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
        assert names == {"generalist", "pydantic", "annotated", "typing", "chardet"}
