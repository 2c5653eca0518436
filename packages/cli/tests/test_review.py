"""`/review`, through the real command and a real repository."""

import subprocess

import pytest

pytestmark = pytest.mark.integration
RUN = ("run", "--local", "m", "--policy", "yolo")


@pytest.fixture
def git(user):
    def git(*arguments):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=user.project, check=True)

    git("init", "-qb", "main")
    return git


@pytest.fixture
def review(user, server):
    """All that the model is sent after the system text."""

    def review(argument=""):
        server.play("Fine.")
        done = user.main(*RUN, f"/review {argument}")
        assert done.returncode == 0, done.stderr
        return "\n".join(each["content"] for each in server.requests[-1].body["messages"][1:])

    return review


def test_it_sends_the_uncommitted_changes_a_branch_or_a_commit(user, git, review):
    file = user.project / "a.py"
    file.write_text("first\n")
    git("add", ".")
    assert "+first" in review()
    git("commit", "-qm", "Begin")
    assert "nothing to review" in user.main(*RUN, "/review").stderr
    assert "+first" in review("HEAD")

    git("switch", "-qc", "topic")
    file.write_text("second\n")
    git("commit", "-qam", "Go on")
    file.write_text("third\n")
    (user.project / "new file.py").write_text("untracked\n")
    sent = review("look at the locking")
    assert "Review the uncommitted changes. Change nothing.\n\nlook at the locking" in sent
    assert "-second\n+third" in sent
    assert "untracked\n" in sent
    assert "the most serious first" in sent
    assert "-first\n+third" in review("main and be brief")
    assert "-first\n+second" in review("main..topic")
    assert "untracked files" not in review("HEAD")
    assert "no branch or commit" in user.main(*RUN, "/review 1234567abc").stderr

    git("switch", "-qf", "main")
    assert "-first\n+second" in review("topic")


def test_denied_files_stay_out_and_a_huge_change_is_cut(user, git, review):
    (user.project / "plans").mkdir()
    (user.project / "plans/old.md").write_text("swordfish")
    (user.project / "z.txt").write_text("a line\n" * 100_000)
    git("add", ".")
    (user.project / "plans/new.md").write_text("swordfish")
    user.configure('[policy]\ndeny = ["read_file: plans"]')
    sent = review()
    assert "swordfish" not in sent
    assert "Read the rest with git_diff" in sent
    assert "100000" in sent
    assert len(sent) < 250_000


def test_the_file_tools_write_nothing_until_the_next_prompt(user, git, server, script):
    (user.project / "a.py").write_text("mine\n")
    write = script("tools.write_file('b.py', 'fixed')")
    server.play(write)
    denied = user.main(*RUN, "--json", "/review")
    assert denied.returncode == 3
    assert not (user.project / "b.py").exists()
    assert "A review changes nothing" in denied.stdout
    server.play("Reviewed.", write, "Fixed.", "Checked.")
    user.main(*RUN[1:], program="generalist-repl", piped=b"/review\nFix it\n")
    assert (user.project / "b.py").read_text() == "fixed"


def test_a_command_file_keeps_the_name_and_no_repository_is_explained(user, review):
    assert "no Git repository" in user.main(*RUN, "/review").stderr
    user.env["HOME"] = str(user.home)
    commands = user.home / ".claude/commands"
    commands.mkdir(parents=True)
    (commands / "review.md").write_text("My own review of $ARGUMENTS.")
    assert "My own review of main." in review("main")
    assert "no Git repository" in user.main(*RUN, "/review-changes").stderr


@pytest.mark.parametrize("policy", ["yolo", "scoped"])
def test_scripts_commands_and_subagents_write_nothing_and_variables_last(
    user, git, server, script, policy
):
    (user.project / "a.py").write_text("mine\n")
    writes = (
        "print(open('a.py').read())\n"
        "tools.bash('touch by-command')\n"
        "tools.subagent('Write.')\n"
        "open('by-script', 'w')"
    )
    server.play(script("kept = 'still here'"), "Set.")
    server.play(script(writes), script("open('by-subagent', 'w')"), "Could not.", "Reviewed.")
    server.play(script("open('after', 'w').write(kept)"), "Written.", "Checked.")
    lines = b"Set it\n/review\nWrite it\n"
    user.main("--local=m", f"--policy={policy}", program="generalist-repl", piped=lines)
    assert {file.name for file in user.project.glob("[!.]*")} == {"a.py", "after"}
    assert (user.project / "after").read_text() == "still here"
    assert "mine" in server.requests[5].body["messages"][-1]["content"]
    assert server.requests[5].body["tools"] == server.requests[0].body["tools"]
