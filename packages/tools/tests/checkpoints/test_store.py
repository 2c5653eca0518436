import asyncio
import json
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import uuid
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generalist.core import NotStored, StorageError, ToolCall, ToolError
from generalist.core._internal import Checkpoint
from generalist.tools import GitCheckpoints

pytestmark = pytest.mark.integration
LARGE = b"x" * (10 * 1024 * 1024 + 1)


class Project:
    def __init__(self, base, **limits):
        self.base, self.root = base, base / "project"
        self.root.mkdir(exist_ok=True)
        self.store = GitCheckpoints(self.root, base / "profile/checkpoints/scope", **limits)

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content)

    def sh(self, script):
        subprocess.run(["sh", "-ec", script], cwd=self.root, check=True, capture_output=True)

    async def turn(self, script, writes=()):
        """A turn of one call, which runs a shell script or a function."""
        id = uuid.uuid4().hex[:12]
        await self.store.begin(id)
        for path in writes:
            await self.store.keep(self.root / path)
        script() if callable(script) else self.sh(script)
        for path in writes:
            await self.store.note_written(self.root / path)
        await self.store.end([ToolCall("", "bash", {"command": script})])
        return Checkpoint(0, id, id)

    async def doubts(self, *changes):
        return {doubt.path: doubt.reason for doubt in (await self.store.plan(changes)).doubts}

    def texts(self):
        files = (path for path in self.root.rglob("*") if ".git" not in path.parts)
        return {str(p.relative_to(self.root)): p.read_text() for p in files if p.is_file()}

    def state(self):
        def describe(path):
            if path.is_symlink():
                return path.readlink()
            return stat.S_IMODE(path.stat().st_mode), path.is_file() and path.read_bytes()

        return {str(path.relative_to(self.root)): describe(path) for path in self.root.rglob("*")}


@pytest.fixture
async def project(tmp_path):
    project = Project(tmp_path)
    yield project
    await project.store.aclose()


NAMES = st.sampled_from(["a", "b", "-x", "é \n*", ":(top)", "git~1", '"q\\'])
CONTENT = st.sampled_from([b"", b"a\r\nb\r\n", b"a\nb", b"$Id$\n"]) | st.binary(max_size=20)
FILE = st.tuples(CONTENT, st.sampled_from([0o644, 0o755, 0o600, 0o444, 0o710]))
NODE = st.recursive(
    FILE | st.sampled_from(["a", "..", "/nowhere"]),
    lambda nodes: st.dictionaries(NAMES, nodes, min_size=1, max_size=3),
    max_leaves=5,
)
TREE = st.dictionaries(NAMES, NODE, max_size=4)


def build(folder, tree):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o755)
    for name, node in tree.items():
        if isinstance(node, dict):
            build(folder / name, node)
        elif isinstance(node, str):
            (folder / name).symlink_to(node)
        else:
            (folder / name).write_bytes(node[0])
            (folder / name).chmod(node[1])


@settings(max_examples=30, deadline=None)
@given(TREE, TREE)
def test_any_change_goes_back_and_forward_exactly(old, new):
    async def check(project):
        build(project.root, old)
        first = project.state()
        change = await project.turn(lambda: build(project.root, new))
        second = project.state()
        undone = await project.store.revert([change])
        assert (project.state(), undone.blocked, undone.left) == (first, (), ())
        await project.store.revert([Checkpoint(0, undone.id)])
        await project.store.aclose()
        assert project.state() == second

    with tempfile.TemporaryDirectory() as base:
        asyncio.run(check(Project(Path(base))))


async def test_the_users_repository_and_settings_play_no_part(project, monkeypatch):
    project.write({".gitattributes": b"* text eol=lf ident filter=x\n", "a": b"$Id$\r\n"})
    project.sh("git init -q; git add a; git config filter.x.clean 'touch ran'")
    project.write({"bin/git": b"#!/bin/sh\ntouch ran\n"})
    (project.root / "bin/git").chmod(0o755)
    (project.base / "config").write_text("[core]\nfsmonitor = touch ran\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(project.base / "config"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.root / ".git/index"))
    monkeypatch.setenv("PATH", f"bin:{project.root}/bin:{os.environ['PATH']}")
    state = project.state()
    await project.store.revert([await project.turn("echo new > a")])
    assert project.state() == state


async def test_files_in_nested_repositories_go_back(project):
    project.write({"lib/a": b"1", "lib/deep/b": b"2", "lib/.gitignore": b"*.o", "lib/x.o": b""})
    project.sh("git init -q lib; git init -q lib/deep; git init -q empty")
    state = project.state()
    await project.store.revert([await project.turn("rm lib/a; echo 3 > lib/deep/b; :> empty/c")])
    assert project.state() == state


async def test_closing_drops_an_unfinished_first_copy_and_undo_still_works(project, monkeypatch):
    project.write({f"f{number}": b"%d" % number for number in range(20)})
    state = project.state()
    has_begun = threading.Event()
    may_go_on = threading.Event()
    copied = []

    def compress(data, level, real=zlib.compress):
        copied.append(data)
        has_begun.set()
        may_go_on.wait(60)
        return real(data, level)

    monkeypatch.setattr(zlib, "compress", compress)
    preparing = asyncio.create_task(project.store.prepare())
    await asyncio.to_thread(has_begun.wait, 60)
    asyncio.get_running_loop().call_soon(may_go_on.set)
    await project.store.aclose()
    await preparing
    assert len(copied) == 1

    await project.store.revert([await project.turn("rm f*")])
    assert project.state() == state


async def test_only_a_small_project_is_copied_before_there_is_a_call(project):
    project.write({"a": b"a", "data": b""})
    os.truncate(project.root / "data", 100 << 20)
    await project.store.prepare_if_small()
    assert not project.store.folder.exists()

    project.write({".gitignore": b"data"})
    await project.store.prepare_if_small()
    assert project.store.size()


async def test_private_and_empty_folders_stay_as_they_were(project):
    project.sh("mkdir empty; mkdir keys; echo k > keys/k; chmod 600 keys/k")
    await project.store.prepare()
    project.sh("chmod 700 keys")
    state = project.state()
    await project.store.revert([await project.turn("rm -r keys; :> empty/new")])
    assert project.state() == state


async def test_what_was_ignored_is_never_deleted(project):
    project.write({".gitignore": b".env\nbuild/\n", ".env": b"key", "build/out": b"o", "a": b"1"})
    state = project.state()
    change = await project.turn("echo a > .gitignore; echo 2 > a")
    assert "key" not in await project.store.diff([change])
    await project.store.revert([change])
    assert project.state() == state


async def test_ignored_files_that_were_moved_are_moved_back(project):
    project.write({".gitignore": b"/.env\ndata/\n", ".env": b"key", "data/x/big": LARGE})
    state = project.state()
    change = await project.turn("mkdir config; mv .env config/app.env; mv data datasets")
    moved = project.state()
    diff = await project.store.diff([change])
    assert diff == "[Moved: .env → config/app.env, data/x/big → datasets/x/big]\n"
    done = await project.store.revert([change])
    assert (project.state(), done.moved, done.deleted) == (state, (".env", "data/x/big"), ())
    await project.store.revert([Checkpoint(0, done.id)])
    assert project.state() == moved


@pytest.mark.parametrize(
    "script",
    [
        "cp data/key copy; rm data/key",
        "gzip < data/key > copy; rm data/key",
        "cp data/key copy; echo other > data/key",
        "mv data/key copy; echo more >> copy",
        "cat data/key >> notes; rm data/key",
        "mv ../outside copy",
        "mv ../outside notes",
        "mv ../outside copy; echo more >> copy",
        "mv node_modules/lib/patched copy",
        "tar cf copy node_modules; rm -r node_modules",
    ],
)
async def test_what_may_be_the_only_copy_stays_unless_agreed(project, script):
    project.write({".gitignore": b"data\nnode_modules", "data/key": b"key", "notes": b"n"})
    project.write({"../outside": b"mine", "node_modules/lib/patched": b"by hand"})
    project.sh("touch -t 202001010000 ../outside node_modules/lib/patched; sleep 0.05")
    change = await project.turn(script)
    state = project.state()
    assert list(await project.doubts(change)) == ["copy" if "copy" in script else "notes"]
    assert (await project.store.revert([change])).left
    assert project.state() == state


@pytest.mark.parametrize("source", ["data", "notes"])
async def test_a_backup_is_in_doubt_once_its_source_has_gone(project, source):
    project.write({".gitignore": b"data", "data/x": b"1", "notes": b"mine"})
    change = await project.turn(f"tar czf backup.tgz {source}")
    assert not await project.doubts(change)
    project.sh(f"rm -r {source}")
    assert f"only copy of {source}" in (await project.doubts(change))["backup.tgz"]


async def test_text_that_moved_out_of_a_file_in_doubt_is_in_doubt_too(project):
    project.write({"a": b"def moved():\ndef stays():\n", "b": b"# b\n", "c": b"# c\n"})
    change = await project.turn("head -1 a >> b; sed -i.old 1d a; rm a.old; echo other >> c")
    project.sh("echo mine >> a")
    assert list(await project.doubts(change)) == ["a", "b"]


@pytest.mark.parametrize("script", ["cp example .env", "echo PORT=1 >> .env", "rm .env"])
async def test_a_small_ignored_file_goes_back_but_a_servers_log_does_not(project, script):
    project.write({".gitignore": b".env\n*.log", ".env": b"key", "example": b"", "a.log": b"1"})
    project.write({"server": b"echo 2 >> a.log"})
    done = await project.store.revert([await project.turn(f"{script}; sh server; tail a.log")])
    assert (done.restored, done.ignored) == ((".env",), ("a.log",))
    assert project.texts()[".env"] == "key"


async def test_a_folder_of_libraries_that_was_moved_is_moved_back(project):
    project.write({"node_modules/x/y.js": b"1"})
    state = project.state()
    done = await project.store.revert([await project.turn("mkdir web; mv node_modules web")])
    assert (project.state(), done.moved) == (state, ("node_modules/",))


async def test_what_a_file_tool_wrote_is_not_taken_for_a_deleted_build(project):
    project.write({".gitignore": b"build", "build/out": b"1"})
    assert not await project.doubts(await project.turn("echo new > a; rm -r build", writes=["a"]))


async def test_a_build_that_rewrites_ignored_files_puts_no_edit_in_doubt(project):
    project.write({".gitignore": b"dist/", "dist/x.js": b"1", "make": b"echo 22 > dist/x.js"})
    project.write({"code": b"before"})
    assert not await project.doubts(await project.turn("echo after > code; sh make"))


async def test_a_copy_that_keeps_its_times_is_not_in_doubt(project):
    project.sh("echo 1 > a; touch -t 202001010000 a")
    assert (await project.store.revert([await project.turn("cp -p a b")])).deleted == ("b",)


@pytest.mark.parametrize("name", [".env", "large", "node_modules/x/y.js", "../outside"])
async def test_whatever_a_file_tool_overwrites_goes_back(project, name):
    content = LARGE if name == "large" else b"old"
    project.write({".gitignore": b".env\nnode_modules\n", name: content})
    path = (project.root / name).resolve()
    change = await project.turn(lambda: path.write_text("new"), writes=[path])
    assert path.name in await project.store.diff([change])
    await project.store.revert([change])
    assert path.read_bytes() == content


async def test_a_file_too_large_to_keep_is_not_overwritten(tmp_path):
    project = Project(tmp_path, most_bytes=1 << 20)
    project.write({"large": LARGE})
    with pytest.raises(ToolError, match="delete it first"):
        await project.turn("echo small > large", writes=["large"])
    await project.store.aclose()


async def test_what_git_tracks_goes_back_though_ignored_or_large(project):
    project.write({".gitignore": b"lib/\nnode_modules/\n", "lib/core.py": b"1", "large": LARGE})
    project.write({"node_modules/kept.js": b"1"})
    await project.store.prepare()
    project.sh("git init -q; git add -f .")
    state = project.state()
    change = await project.turn("echo 2 | tee lib/core.py large node_modules/kept.js")
    await project.store.revert([change])
    assert project.state() == state


async def test_changes_with_no_copy_are_named(project):
    project.write({".gitignore": b"*.log\ndata/\n", "a.log": LARGE, "data/x": b"1", "large": LARGE})
    change = await project.turn("echo 2 | tee a.log large new.log; rm -r data")
    diff = await project.store.diff([change])
    assert all(name in diff for name in ("a.log", "large", "new.log", "data/x"))
    done = await project.store.revert([change])
    assert (done.lost, done.ignored) == (("a.log", "data/x", "large"), ("new.log",))


async def test_a_restore_follows_no_link(project):
    project.write({"src/a": b"old", "b": b"old", "../outside/a": b"mine", "../hard": b"mine"})
    change = await project.turn("echo new > src/a; ln -f ../hard b")
    project.sh("rm -r src; ln -s ../outside src")
    doubts = (await project.store.plan([change])).doubts
    assert (await project.store.revert([change], doubts)).blocked == ("src/a",)
    assert (project.base / "outside/a").read_text() == (project.base / "hard").read_text() == "mine"


async def test_an_agreement_does_not_hold_for_a_file_saved_again(project):
    change = await project.turn("echo agent > a")
    project.write({"a": b"mine"})
    doubts = (await project.store.plan([change])).doubts
    project.write({"a": b"mine, and newer"})
    assert (await project.store.revert([change], doubts)).left == ("a",)


async def test_another_branch_puts_every_file_in_doubt(project):
    project.sh("git init -q")
    change = await project.turn("echo agent > a")
    assert not await project.doubts(change)
    project.sh("git checkout -qb other")
    assert await project.doubts(change) == {"a": "The Git branch has changed"}


async def test_a_long_call_is_sure_only_of_the_files_that_it_plainly_writes(project, monkeypatch):
    now = time.time_ns
    await project.store.begin("long")
    for name in ("edited.py", "written.py"):
        await project.store.keep(project.root / name)
        project.write({name: b"agent"})
        await project.store.note_written(project.root / name)
    project.write({"src/named.py": b"1", "a.txt": b"2"})
    project.write(dict.fromkeys(["edited.py", "med.py", "test_a.py"], b"saved by the user"))
    monkeypatch.setattr(time, "time_ns", lambda: now() + 60 * 10**9)
    command = "sed -i s/0/1/ src/named.py *.txt; pytest test_a.py"
    await project.store.end([ToolCall("", "bash", {"command": command})])
    assert list(await project.doubts(Checkpoint(0, "long"))) == ["edited.py", "med.py", "test_a.py"]


async def test_a_diff_shows_only_the_agents_files_and_is_bounded(project):
    first = await project.turn("echo one > a")
    project.write({"mine": b"untouched"})
    diff = await project.store.diff([first, await project.turn("echo two > b")])
    assert ("+one" in diff, "+two" in diff, "mine" in diff) == (True, True, False)
    project.write({"../long": b"line\n" * 100_000})
    diff = await project.store.diff([await project.turn("cp ../long .; echo 1 > z")])
    assert len(diff) < 66_000
    assert "Cut short" in diff
    assert "[Changed too: z]" in diff


async def test_sessions_can_start_on_one_store_at_once(project):
    project.write({f"f{number}": b"%d" % number for number in range(600)})
    others = [Project(project.base).store for _ in range(4)]
    await asyncio.gather(*(store.prepare() for store in others))
    await asyncio.gather(*(store.aclose() for store in others))
    assert (await project.store.revert([await project.turn("rm f7")])).restored == ("f7",)


async def test_a_deleted_project_comes_back(project):
    project.write({"a": b"1", "src/b": b"2"})
    state = project.state()
    await project.store.revert([await project.turn(lambda: shutil.rmtree(project.root))])
    assert project.state() == state
    assert (await project.store.revert([await project.turn("rm a")])).restored == ("a",)


async def test_too_much_output_does_not_stop_an_edit_from_going_back(tmp_path):
    project = Project(tmp_path, most_bytes=2_000_000)
    project.write({"a.py": b"good"})
    output = {f"out{number}": os.urandom(400_000) for number in range(8)}
    done = await project.store.revert(
        [await project.turn(lambda: project.write({"a.py": b"bad", **output}))]
    )
    assert done.restored == ("a.py",)
    assert done.left
    await project.store.aclose()


async def test_the_store_keeps_to_its_limit_by_dropping_the_oldest(tmp_path):
    project = Project(tmp_path, most_bytes=2_000_000)
    turns = [await project.turn("head -c 400000 /dev/urandom > a") for _ in range(12)]
    await project.store.aclose()
    assert project.store.size() < 2_000_000
    with pytest.raises(NotStored):
        await project.store.revert(turns[:1])
    assert (await project.store.revert(turns[-1:])).restored == ("a",)
    await project.store.aclose()


@pytest.mark.parametrize(
    ("days", "is_gone", "stays"),
    [(8, True, False), (8, False, True), (1, True, True), (31, False, False)],
)
async def test_other_projects_stores_expire(project, days, is_gone, stays):
    (project.base / "other").mkdir()
    other = GitCheckpoints(project.base / "other", project.store.folder.with_name("other"))
    await other.prepare()
    await other.aclose()
    os.utime(other.folder / "v2/project", (0, time.time() - days * 24 * 3600))
    if is_gone:
        (project.base / "other").rmdir()
    await project.store.prepare()
    assert bool(other.size()) == stays


async def test_old_checkpoints_expire(project, monkeypatch):
    change = await project.turn("echo 1 > a")
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 31 * 24 * 3600)
    with pytest.raises(NotStored):
        await project.store.revert([change])


@pytest.mark.parametrize("damage", [b"", b"not a database" * 1000, None])
async def test_a_damaged_store_mends_itself(project, damage):
    await project.turn("echo 1 > a")
    await project.store.aclose()
    path = project.store.folder / "v2/checkpoints.sqlite3"
    path.write_bytes(path.read_bytes()[:5000] if damage is None else damage)
    assert (await project.store.revert([await project.turn("rm a")])).restored == ("a",)


async def test_a_store_that_is_pruned_in_mid_session_starts_again(project):
    await project.turn("echo 1 > a")
    await Project(project.base).store.clear()
    assert (await project.store.revert([await project.turn("rm a")])).restored == ("a",)


async def test_a_newer_store_is_refused_untouched(project):
    await project.store.prepare()
    await project.store.aclose()
    with closing(sqlite3.connect(project.store.folder / "v2/checkpoints.sqlite3")) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(StorageError, match="newer generalist"):
        await project.store.prepare()


async def test_in_a_home_directory_only_the_file_tools_are_covered(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.root))
    project.write({"a": b"1", "b": b"1"})
    await project.store.revert([await project.turn("echo 2 | tee a b", writes=["a"])])
    assert project.texts() == {"a": "1", "b": "2\n"}
    assert str(project.root)[:60] in project.store.not_covered  # A long path is cut.


IN_ANOTHER_PROCESS = """
import asyncio, itertools, os, resource, signal, sys
from pathlib import Path
from generalist.core._internal import Checkpoint
from generalist.tools import GitCheckpoints

store = GitCheckpoints(Path(sys.argv[1]), Path(sys.argv[2]))
changes = [Checkpoint(0, sys.argv[3])]
count, replace = itertools.count(), os.replace

def replace_or_die(*names, **folders):
    if next(count) == 100:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(*names, **folders)

os.replace = replace_or_die
asyncio.run(store.revert(changes, asyncio.run(store.plan(changes)).doubts))
"""


@pytest.mark.parametrize("is_tried_again", [True, False])
async def test_a_restore_survives_a_kill(project, is_tried_again):
    names = [f"d{number % 7}/f{number}" for number in range(300)]
    project.write(dict.fromkeys(names, b"old"))
    old = project.state()
    change = await project.turn(lambda: project.write(dict.fromkeys(names, b"agent")))
    project.write({name: name.encode() for name in names[::10]})
    edited = project.state()
    arguments = [project.root, project.store.folder, change.before]
    killed = await asyncio.create_subprocess_exec(
        sys.executable, "-c", IN_ANOTHER_PROCESS, *arguments
    )
    assert await killed.wait() == -signal.SIGKILL
    assert project.state() not in (old, edited)
    if is_tried_again:
        await project.store.revert([change], (await project.store.plan([change])).doubts)
        assert project.state() == old
    await project.store.revert([Checkpoint(0, await project.store.unfinished(change))])
    assert project.state() == edited
    assert not await project.store.unfinished(change)


@pytest.fixture
def released(project):
    """A store of version 1, and the project as that turn left it."""
    with tarfile.open(Path(__file__).with_name("version-1.tar.gz")) as tar:
        tar.extractall(project.base, filter="tar")
    for ref in project.store.folder.glob("v1/refs/snapshots/*"):
        ref.touch()
    return json.loads((project.base / "ids.json").read_text())


@pytest.mark.parametrize("has_end", [True, False])
async def test_a_turn_in_a_version_1_store_goes_back_after_asking(project, released, has_end):
    change = Checkpoint(0, released["before"], released["after"] if has_end else "")
    assert {each.id for each in project.store.listing()} == set(released.values())
    assert "-old\n+new" in await project.store.diff([change])
    doubts = (await project.store.plan([change])).doubts
    assert [doubt.path for doubt in doubts] == ["edited", "keys/deleted", "link", "new/made"]
    await project.store.revert([change], doubts)
    assert project.texts() == {
        ".gitignore": ".env\n",
        ".env": "key\n",
        "edited": "old\n",
        "link": "old\n",
        "keys/deleted": "gone\n",
    }
    assert project.state()["keys/deleted"][0] == 0o600
    assert project.state()["keys"][0] == 0o700
    assert "new" not in project.state()
