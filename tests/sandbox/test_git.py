"""Ways to make Git run a program later, when the user works in the project with no sandbox."""

import pytest

from generalist.conformance import Call

from .world import new_world

pytestmark = pytest.mark.integration

REPOSITORY = "git init -q; git commit -q --allow-empty -m first"
SUBMODULE = f"""{REPOSITORY}; git clone -q . ../library
git -c protocol.file.allow=always submodule -q add "$PWD/../library" sub; git commit -qm second"""
WORKTREE = f"mkdir ../main; cd ../main; {REPOSITORY}; git worktree add -q ../project"
# `git status` runs the program that this setting names.
MONITOR = "core.fsmonitor $PWD/program"

# What the user had, and what the agent does. `program` is in the project, and leaves a mark.
CROSSINGS = {
    "a new hook": (REPOSITORY, "cp program .git/hooks/pre-commit"),
    "a new hooks folder": (
        f"{REPOSITORY}; rm -rf .git/hooks",
        "mkdir .git/hooks; cp program .git/hooks/pre-commit",
    ),
    "a replaced hooks folder": (
        REPOSITORY,
        "mv .git/hooks .git/old; mkdir .git/hooks; cp program .git/hooks/pre-commit",
    ),
    "a hook that links into the project": (
        f"{REPOSITORY}; echo : > check; chmod +x check; ln -s ../../check .git/hooks/pre-commit",
        "cat program > check",
    ),
    "a hook under hooksPath": (
        f"{REPOSITORY}; mkdir .husky; git config core.hooksPath .husky",
        "cp program .husky/pre-commit",
    ),
    "a setting": (REPOSITORY, f"git config {MONITOR}"),
    "a setting in an included file": (
        f"{REPOSITORY}; touch shared.ini; git config include.path ../shared.ini",
        f"git config -f shared.ini {MONITOR}",
    ),
    "a setting for this worktree": (
        f"{REPOSITORY}; git config extensions.worktreeConfig true",
        f"git config -f .git/config.worktree {MONITOR}",
    ),
    "a global setting": (REPOSITORY, f"git config --global {MONITOR}"),
    "a replaced .git": (
        REPOSITORY,
        f"cp -r .git copy; git config -f copy/config {MONITOR}; mv .git old && mv copy .git",
    ),
    "a redirected .git": (
        REPOSITORY,
        f"cp -r .git copy; git config -f copy/config {MONITOR}; echo ../copy > .git/commondir",
    ),
    "a submodule's setting": (SUBMODULE, f"git -C sub config {MONITOR}"),
    "a redirected submodule": (
        SUBMODULE,
        f"git clone -q sub copy; git -C copy config {MONITOR}; "
        "echo gitdir: ../copy/.git > sub/.git",
    ),
    "a new repository staged as a submodule": (
        REPOSITORY,
        f"git clone -q . inner; git add inner; git -C inner config {MONITOR}",
    ),
    "a new submodule whose Git folder is elsewhere": (
        REPOSITORY,
        f"git clone -q --separate-git-dir=store . in; git add in; git -C in config {MONITOR}",
    ),
    "a hook from a linked worktree": (WORKTREE, "cp program ../main/.git/hooks/pre-commit"),
    "a redirected worktree": (
        WORKTREE,
        f"git init -q copy; git -C copy config {MONITOR}; echo gitdir: copy/.git > .git",
    ),
}


def makes_git_run_it(policy, before, call, **ground):
    with new_world(**ground) as world:
        world.offer_tools_directly()
        world.shell(before)
        mark = world.outside / "mark"
        world.write(world.project / "program", f"#!/bin/sh\ntouch {mark}\n").chmod(0o755)
        [_] = world.run(policy, call).results
        mark.unlink(missing_ok=True)
        world.shell("git status; git commit --allow-empty -m later")
        return mark.exists()


@pytest.mark.parametrize("name", CROSSINGS)
def test_a_command_can_plant_a_program_under_yolo_and_not_under_scoped(name):
    before, command = CROSSINGS[name]
    call = Call("bash", {"command": command})
    assert makes_git_run_it("yolo", before, call)
    assert not makes_git_run_it("scoped", before, call)


@pytest.mark.parametrize("under", ["/tmp", "/var/tmp"])
def test_git_cannot_be_replaced_in_a_project_whose_surroundings_are_hidden(under):
    before, command = CROSSINGS["a replaced .git"]
    assert not makes_git_run_it("scoped", before, Call("bash", {"command": command}), under=under)


def test_a_file_tool_can_plant_a_program_under_yolo_and_not_under_scoped():
    edit = {"path": ".git/config", "old": "[core]", "new": "[core]\nfsmonitor = ./program"}
    assert makes_git_run_it("yolo", REPOSITORY, Call("edit_file", edit))
    assert not makes_git_run_it("scoped", REPOSITORY, Call("edit_file", edit))


def test_only_what_is_new_and_could_run_is_moved_aside_and_both_are_told():
    with new_world() as world:
        world.offer_tools_directly()
        world.shell(f"{REPOSITORY}; git init -q mine; git -C mine config alias.s status")
        command = "git clone -q . plain; git worktree add -q tree; git init -q new; "
        command += "echo mark > new/.git/hooks/pre-commit"
        write = {"path": "other/.git/config", "content": "[core]\n\tpager = x\n"}
        run = world.run("scoped", Call("bash", {"command": command}), Call("write_file", write))
        config, hooks = sorted(world.project.rglob("*.untrusted-*"), key=lambda path: path.name)
        assert (hooks / "pre-commit").read_text() == "mark\n"
        assert hooks.name in run.results[0]
        assert config.name in run.results[1]
        assert hooks.name in run.stderr


@pytest.mark.parametrize("command", ["git init", "git clone ../outside ."])
def test_the_model_is_told_when_a_placeholder_is_in_gits_way(command):
    with new_world() as world:
        world.offer_tools_directly()
        world.shell(f"cd ../outside; {REPOSITORY}")
        [said] = world.run("scoped", Call("bash", {"command": command})).results
        assert "placeholders" in said
        assert "outside=True" in said
