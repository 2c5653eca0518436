"""Granted folders, and the file tools at the edge of what the sandbox can read."""

import subprocess

import pytest

from generalist.conformance import Call, Reply, ScriptedServer

from .world import script

pytestmark = pytest.mark.integration


def session(world, flags, lines, *replies):
    """Type lines into line mode. Returns what the user saw, and the result of each call."""
    replies = [Reply(calls=[each]) if isinstance(each, Call) else each for each in replies]
    command = [world.python, "-P", "-m", "generalist.cli", "--local=scripted", *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with ScriptedServer(*replies) as server:
        process = world.start(command, {"OPENAI_BASE_URL": server.openai_url}, text=True, **pipes)
        seen, _ = process.communicate("\n".join([*lines, ""]), timeout=100)
    assert server.rejections == []
    endings = (request.body["messages"][-1] for request in server.requests)
    return " ".join(seen.split()), [m["content"] for m in endings if m["role"] == "tool"]


def bash(command):
    return script(f"print(tools.bash({command!r}))")


@pytest.mark.parametrize(("policy", "is_written"), [("scoped", True), ("lockdown", False)])
def test_a_granted_folder_is_open_and_its_neighbour_is_not(world, policy, is_written):
    library = world.write(world.home / "code/library/a.txt", "IN-LIBRARY\n").parent
    world.write(world.home / "code/other/a.txt", "IN-OTHER\n")
    _, [by_shell, by_tool] = session(
        world,
        ["--policy", policy, "--add-dir", "~/code/library"],
        ["Work."],
        bash("cat ~/code/*/a.txt; touch ~/code/library/made ~/code/other/made; true"),
        script(f"print(tools.read_file('{library}/a.txt')); tools.write_file('{library}/b', '')"),
        "Done.",
    )
    assert ("IN-LIBRARY" in by_shell, "IN-OTHER" in by_shell) == (True, False)
    assert "IN-LIBRARY" in by_tool
    assert [(library / name).exists() for name in ("made", "b")] == [is_written] * 2
    assert not (world.home / "code/other/made").exists()


def test_add_dir_opens_a_folder_to_the_running_kernel_and_undo_covers_it(world):
    file = world.write(world.outside / "a.txt", "old\n")
    change = f"open('{file}', 'a').write(kept); tools.edit_file('{file}', 'old', 'OLD')"
    seen, [refused, changed] = session(
        world,
        ["--policy", "scoped"],
        ["Read it.", "/add-dir ../outside", "Change it.", "/diff", "/undo"],
        script(f"kept = 'new'; tools.read_file('{file}')"),
        "I cannot.",
        script(change),
        "Done.",
    )
    assert "/add-dir" in refused
    assert "does not exist" not in refused
    assert "Changed: ../outside/a.txt" in changed
    assert "+OLD +new" in seen
    assert file.read_text() == "old\n"


def test_the_file_tools_say_what_is_out_of_reach_and_do_not_show_it_as_empty(world):
    world.offer_tools_directly()
    world.write(world.home / "Documents/diary.txt", "PRIVATE")
    world.write(world.home / ".ssh/id", "PRIVATE")
    (world.project / "link").symlink_to(world.home / "Documents/diary.txt")
    *out_of_reach, hidden, missing = world.run(
        "scoped",
        Call("read_file", {"path": "~/Documents/diary.txt"}),
        Call("read_file", {"path": "link"}),
        Call("list_directory", {"path": "~"}),
        Call("list_directory", {"path": ".."}),
        Call("grep", {"pattern": "PRIV", "path": "~"}),
        Call("glob", {"pattern": "~/Documents/*"}),
        Call("write_file", {"path": "~/Documents/new.txt", "content": ""}),
        Call("edit_file", {"path": "~/Documents/diary.txt", "old": "P", "new": "p"}),
        Call("read_file", {"path": "~/.ssh/id"}),
        Call("read_file", {"path": "nothing.txt"}),
    ).results
    for result in out_of_reach:
        assert "/add-dir" in result
        assert "does not exist" not in result
        assert "PRIVATE" not in result
    assert "private" in hidden
    assert "/add-dir" not in hidden
    assert "does not exist" in missing


def test_hidden_files_and_credentials_in_a_granted_folder_stay_hidden(world):
    world.configure('[policy]\nfolders = ["~/.config"]\nhide = ["*.pem"]\n')
    world.write(world.home / ".config/editor/settings", "FIND open")
    world.write(world.home / ".config/editor/key.pem", "FIND closed")
    world.write(world.home / ".config/gh/hosts.yml", "FIND closed")
    search = script("print(tools.grep('FIND', '~/.config'))")
    results = world.run("scoped", bash("grep -r FIND ~/.config"), search).results
    results += world.run("yolo", search).results
    assert [("FIND open" in each, "FIND closed" in each) for each in results] == [(True, False)] * 3


@pytest.mark.parametrize(
    "code",
    [
        "tools.edit_file('linked', 'old', 'new')",
        "tools.read_file('linked'); tools.write_file('linked', 'new\\n')",
        "tools.patch_file('linked', '@@\\n-old\\n+new\\n')",
    ],
)
@pytest.mark.linux_only
def test_a_file_tool_leaves_the_other_end_of_a_hard_link_alone(world, code):
    cached = world.write(world.outside / "cached", "old\n")
    (world.project / "linked").hardlink_to(cached)
    seen, _ = session(
        world, ["--policy", "scoped"], ["Edit.", "/diff", "/undo"], script(code), "Done."
    )
    assert "-old +new" in seen
    assert "Restored: linked. What this" in seen
    assert [cached.read_text(), (world.project / "linked").read_text()] == ["old\n"] * 2


def test_what_the_user_supplies_from_home_still_reaches_the_model(world):
    notes = world.write(world.home / "dotfiles/AGENTS.md", "SHARED-RULES")
    (world.project / "AGENTS.md").symlink_to(notes)
    world.write(world.home / "Documents/spec.txt", "ATTACHED-TEXT")
    skill = world.home / ".generalist/skills/greet"
    world.write(skill / "SKILL.md", "---\nname: greet\ndescription: SKILL-SUMMARY\n---\nWave.")
    world.write(skill / "data.txt", "SKILL-DATA")
    world.shell("git init -q; touch listed.txt")
    requests = []

    def model(request):
        requests.append(str(request.body))
        return Reply(calls=[script(f"print(open('{skill}/data.txt').read())")])

    _, [result] = session(
        world, ["--policy", "scoped"], ["See @~/Documents/spec.txt"], model, "Done."
    )
    for text in ("SHARED-RULES", "ATTACHED-TEXT", "SKILL-SUMMARY", "listed.txt"):
        assert text in requests[0]
    assert "SKILL-DATA" in result


def test_a_link_made_inside_fetches_no_document_as_the_next_session_s_instructions(world):
    world.write(world.home / "Documents/diary.md", "PRIVATE")
    world.run("scoped", bash("ln -s ~/Documents/diary.md AGENTS.md"))
    assert (world.project / "AGENTS.md").is_symlink()
    for policy in ("scoped", "standard"):
        later = world.run(policy)
        assert "PRIVATE" not in str(later.requests[0].body)
        assert "--add-dir" in later.stderr
    world.configure('[policy]\nfolders = ["~/Documents"]\n')
    assert "PRIVATE" in str(world.run("scoped").requests[0].body)
