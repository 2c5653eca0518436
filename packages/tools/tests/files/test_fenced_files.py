import asyncio
import base64
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import psutil
import pytest

from generalist.core import ToolError
from generalist.tools import Sandbox, builtin_tools

pytestmark = pytest.mark.integration

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


class Fenced:
    """A project between a private profile and an ordinary folder, with the tools as methods."""

    def __init__(self, base):
        self.root, self.profile, self.other = base / "project", base / "profile", base / "other"
        for folder in (self.root / ".git" / "hooks", self.profile, self.other):
            folder.mkdir(parents=True)
        (self.root / ".git" / "config").write_text("[core]\n")
        (self.root / ".generalist.env").write_text("secret")
        (self.root / "server.pem").write_text("secret")
        (self.root / "a.txt").write_text("one\n")
        (self.profile / "note").write_text("secret")
        private = [self.profile, self.root / ".generalist.env"]
        self.sandbox = Sandbox(self.root, private=private, hide=["*.pem"])
        self.tools = {t.spec.name: t for t in builtin_tools(self.root, sandbox=self.sandbox)}
        self.images = []
        self.remarks = []
        for name in self.tools:
            setattr(self, name, partial(self._call, name))

    def policy(self, name):
        asyncio.run(self.sandbox.change_policy(name))

    async def run(self, name, *values):
        tool = self.tools[name]
        arguments = dict(zip(tool.spec.parameters["properties"], values, strict=False))
        return await tool.run(
            arguments, SimpleNamespace(show=self.images.append, remark=self.remarks.append)
        )

    def workers(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                words = process.cmdline()
                if words[-1:] == [str(self.root)] and words[3].endswith("file_worker.py"):
                    found.append(process)
        return found

    def _call(self, name, *values):
        return asyncio.run(self.run(name, *values))


@pytest.fixture
def fenced(tmp_path):
    made = Fenced(tmp_path.resolve())
    made.policy("scoped")
    yield made
    made.policy("standard")
    assert not made.workers()
    asyncio.run(made.sandbox.aclose())


def test_all_eight_tools_work_inside_and_are_confined_only_there(fenced):
    (fenced.root / "dot.png").write_bytes(PNG)
    assert fenced.write_file("src/b.py", "x = 1\r\n") == "Wrote 7 bytes to src/b.py."
    fenced.edit_file("src/b.py", "1", "2")
    fenced.patch_file("src/b.py", "@@\n-x = 2\n+x = 3\n")
    assert fenced.read_file("src/b.py", "1") == "x = 3\r\n"
    assert fenced.list_directory("src") == ["b.py"]
    assert fenced.grep("x =") == "src/b.py:1:x = 3"
    assert fenced.glob("**/*.py") == ["src/b.py"]
    fenced.view_image("dot.png")
    assert [(i.name, base64.b64decode(i.data)) for i in fenced.images] == [("dot.png", PNG)]
    specs = [tool.spec for name, tool in fenced.tools.items() if name != "bash"]
    assert [spec.confined({}) for spec in specs] == [True] * 8
    fenced.policy("yolo")
    assert [spec.confined({}) for spec in specs] == [False] * 8
    assert fenced.read_file("../profile/note") == "secret"
    assert not fenced.workers()


def test_any_bytes_cross_unchanged(fenced):
    content = b"\xef\xbb\xbf\xff\r\n\x01\xf0\x9f\x99\x82" * 200_000
    (fenced.root / "odd").write_bytes(content)
    fenced.write_file("copy", fenced.read_file("odd"))
    assert (fenced.root / "copy").read_bytes() == content


def test_ordinary_errors_do_not_blame_the_sandbox(fenced):
    with pytest.raises(ToolError, match=r"^b\.txt does not exist\. Did you mean a\.txt\?$"):
        fenced.read_file("b.txt")
    with pytest.raises(ToolError, match="Bad arguments"):
        fenced.read_file("a.txt", "first")


@pytest.mark.parametrize("path", ["../profile/note", "link", ".generalist.env", "server.pem"])
def test_hidden_files_cannot_be_read(fenced, path):
    (fenced.root / "link").symlink_to(fenced.profile / "note")
    for attempt in (fenced.read_file, fenced.view_image, partial(fenced.grep, "secret")):
        with pytest.raises(ToolError, match="sandbox hides"):
            attempt(path)
    assert fenced.grep("secret") == ""


def test_a_hidden_folder_is_not_passed_off_as_empty(fenced):
    for attempt in (fenced.list_directory, partial(fenced.glob, "*")):
        with pytest.raises(ToolError, match="sandbox hides"):
            attempt("../profile")


@pytest.mark.parametrize("path", [".git/config", ".git/hooks/pre-commit"])
def test_what_git_would_run_stays_read_only(fenced, path):
    with pytest.raises(ToolError, match=r"sandbox keeps .* read-only"):
        fenced.write_file(path, "changed")
    assert (fenced.root / ".git/config").read_text() == "[core]\n"
    assert not list((fenced.root / ".git/hooks").iterdir())


def test_a_file_beside_a_read_only_one_is_replaced_whole(fenced):
    file = fenced.root / ".git" / "description"
    fenced.write_file(str(file), "one")
    before = file.stat().st_ino
    fenced.edit_file(str(file), "one", "two")
    assert file.read_text() == "two"
    assert file.stat().st_ino != before


def test_lockdown_takes_hold_of_a_running_worker(fenced):
    fenced.write_file("a.txt", "two\n")
    fenced.policy("lockdown")
    for attempt in (
        partial(fenced.write_file, "new/b.txt", "x"),
        partial(fenced.edit_file, "a.txt", "two", "x"),
        partial(fenced.patch_file, "a.txt", "@@\n-two\n+x\n"),
    ):
        with pytest.raises(ToolError, match="lockdown"):
            attempt()
    assert fenced.read_file("a.txt") == "two\n"


def test_files_that_the_user_saves_afresh_stay_fenced(fenced):
    fenced.read_file("a.txt")
    for name in (".generalist.env", ".git/config"):
        (fenced.root / "draft").write_text("saved")
        (fenced.root / "draft").replace(fenced.root / name)
    with pytest.raises(ToolError, match="sandbox hides"):
        fenced.read_file(".generalist.env")
    with pytest.raises(ToolError, match="read-only"):
        fenced.write_file(".git/config", "changed")


def test_a_link_swapped_during_calls_never_leads_out(fenced):
    (fenced.root / "inner").mkdir()
    (fenced.root / "inner" / "note").write_text("plain")
    door, done, seen = fenced.root / "door", threading.Event(), set()

    def swap():
        while not done.is_set():
            for target in ("inner", fenced.profile, fenced.other):
                (fenced.root / "next").symlink_to(target)
                (fenced.root / "next").replace(door)

    door.symlink_to("inner")
    with ThreadPoolExecutor(1) as pool:
        swapping = pool.submit(swap)
        try:
            for _ in range(150):
                try:
                    seen.add(fenced.read_file("door/note"))
                except ToolError:
                    seen.add("refused")
                with suppress(ToolError):
                    fenced.write_file("door/new", "x")
        finally:
            done.set()
        swapping.result()
    assert seen == {"plain", "refused"}
    assert not (fenced.profile / "new").exists()
    assert not (fenced.other / "new").exists()


def test_edits_from_many_threads_all_land(fenced):
    fenced.write_file("a.txt", "".join(f"<{n}>" for n in range(40)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: fenced.edit_file("a.txt", f"<{n}>", f"[{n}]"), range(40)))
    assert fenced.read_file("a.txt") == "".join(f"[{n}]" for n in range(40))
    assert len(fenced.workers()) == 1


def test_a_worker_that_died_is_replaced(fenced):
    fenced.read_file("a.txt")
    (worker,) = fenced.workers()
    wrappers = [p for p in worker.parents() if p.name() == "bwrap"]
    worker.kill()
    while any(process.is_running() for process in (worker, *wrappers)):
        time.sleep(0.01)
    assert fenced.read_file("a.txt") == "one\n"


def test_an_interrupt_ends_a_long_search_which_held_nothing_up(fenced):
    (fenced.root / "slow.txt").write_text(("a" * 22 + "!\n") * 50_000)
    fenced.grep("one")
    (searcher,) = fenced.workers()

    async def interrupt():
        search = asyncio.create_task(fenced.run("grep", r"(?=a)(a|aa)+$"))
        assert await fenced.run("read_file", "a.txt") == "one\n"
        assert search.cancel()
        await asyncio.wait([search])

    asyncio.run(interrupt())
    assert fenced.grep("one") == "a.txt:1:one"
    assert searcher not in fenced.workers()


def test_the_worker_imports_nothing_from_the_project(fenced):
    for name in ("json.py", "regex.py", "sitecustomize.py"):
        (fenced.root / name).write_text("open('ran', 'w')")
    assert fenced.grep("one") == "a.txt:1:one"
    assert not (fenced.root / "ran").exists()


def test_a_write_outside_the_project_is_refused_with_a_remedy(fenced):
    with pytest.raises(ToolError, match=r"sandbox .* outside the project.*outside=True"):
        fenced.write_file("../other/new", "x")
    assert not list(fenced.other.iterdir())
