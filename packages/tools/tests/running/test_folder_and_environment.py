import pytest

CHANGE = """
import os
os.chdir("sub dir")
os.environ["COLOUR"] = "it's $red"
del os.environ["PAGER"]
"""
LOOK = """
import os
command = 'echo "${PWD##*/} ${COLOUR-none} ${PAGER-none}"'
print(tools.bash(command), end="")
print(tools.process_read(tools.process_start(command), wait_for="\\n")["output"], end="")
print(tools.read_file("name"), os.environ.get("COLOUR", "none"), os.environ.get("PAGER", "none"))
"""


@pytest.fixture(autouse=True)
def folders(project):
    (project / "sub dir" / "deep").mkdir(parents=True)
    for folder in (project, project / "sub dir"):
        (folder / "name").write_text(folder.name)


async def test_changes_hold_for_tools_until_the_script_ends(make_any_python):
    python = make_any_python()
    assert "os.chdir and os.environ hold" in python.tool.spec.description
    assert await python.text(CHANGE + LOOK) == "sub dir it's $red none\n" * 3
    in_shell = "tools.bash('cd sub*; export COLOUR=blue')"
    assert await python.text(in_shell + LOOK) == "project none cat\n" * 3


async def test_arguments_start_from_the_changes(make_any_python):
    script = """
tools.bash("git init -q -b inner .", cwd="deep")
print(tools.bash("echo ${PWD##*/} $COLOUR $A", cwd="deep", env={"A": "b"}), end="")
print(tools.git_status("deep"))
"""
    first, second = (await make_any_python().text(CHANGE + script)).strip().splitlines()
    assert first == "deep it's $red b"
    assert "inner" in second


async def test_what_an_import_sets_lasts_like_the_module(kernel, project):
    (project / "config.py").write_text("import os; os.environ.setdefault('DATABASE', 'test')")
    await kernel.text("import config, os")
    script = "print(os.environ['DATABASE'], tools.bash('printf ${DATABASE-none}'))"
    assert await kernel.text(script) == "test none\n"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"cwd": "missing"}, "Give cwd a folder that exists"),
        ({"cwd": "name"}, "Give cwd a folder that exists"),
        ({"cwd": "~nobody-at-all"}, "Give cwd a folder that exists"),
        ({"cwd": "a\0"}, "NUL"),
        ({"env": {"A=B": "c"}}, "cannot be set"),
        ({"env": {"A": "\0"}}, "cannot be set"),
        ({"env": {"A": "x" * 200_000}}, "Use a file"),
    ],
)
async def test_a_bad_folder_or_variable_runs_nothing(bash, project, arguments, problem):
    assert problem in (await bash(f"touch {project}/ran", **arguments)).text
    assert not (project / "ran").exists()
