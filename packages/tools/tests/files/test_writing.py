import os
import resource
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from generalist.core import ToolError


@pytest.fixture(params=["write_file", "edit_file", "patch_file"])
def change(request, project):
    """Turns a file that holds the line `old` into one that holds another, by each tool."""

    def call(path, new="new"):
        arguments = {
            "write_file": [f"{new}\n"],
            "edit_file": ["old", new],
            "patch_file": [f"@@\n-old\n+{new}\n"],
        }
        return getattr(project, request.param)(path, *arguments[request.param])

    return call


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_new_file_gets_its_folders_and_the_umask(project):
    before = os.umask(0o027)
    try:
        assert project.write_file("a/b/c", "é\r\n") == "Wrote 4 bytes to a/b/c."
    finally:
        os.umask(before)
    assert (project / "a/b/c").read_bytes() == "é\r\n".encode()
    assert stat.S_IMODE((project / "a/b/c").stat().st_mode) == 0o640


def test_a_folder_name_does_not_become_a_file(project):
    with pytest.raises(ToolError, match="names a folder"):
        project.write_file("docs/", "text")


def test_mode_owner_and_attributes_stay(project, change):
    path = project.put("f", "old\n")
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    path.chmod(0o4751)
    before = path.stat()
    if sys.platform == "linux":
        os.setxattr(path, "user.tag", b"kept")
    change("f")
    after = path.stat()
    assert path.read_text() == "new\n"
    assert (after.st_mode, after.st_uid, after.st_gid) == (0o104751, before.st_uid, before.st_gid)
    assert sys.platform != "linux" or os.getxattr(path, "user.tag") == b"kept"


@pytest.mark.parametrize("new", ["n", "much longer"])
def test_links_stay(project, change, new):
    (project / "hard").hardlink_to(project.put("f", "old\n"))
    (project / "soft").symlink_to("f")
    change("soft", new)
    assert (project / "soft").is_symlink()
    assert (project / "hard").read_text() == (project / "f").read_text() == f"{new}\n"


def test_a_reader_never_sees_half_a_change(project, change):
    with project.put("f", "old\n").open() as reader:
        change("f")
        assert reader.read() == "old\n"


@pytest.mark.parametrize("names", [["f"], ["f", "hard"]])
def test_a_full_disk_leaves_the_old_file(project, change, names):
    path = project.put("f", "old\n")
    for name in names[1:]:
        (project / name).hardlink_to(path)
    with room_for(2**20), pytest.raises(ToolError, match="too large"):
        change("f", "x" * 2**21)
    assert path.read_text() == "old\n"
    assert project.list_directory() == names


def test_a_read_only_file_is_refused(project, change):
    project.put("f", "old\n").chmod(0o444)
    with pytest.raises(ToolError, match="read-only"):
        change("f")
    assert (project / "f").read_text() == "old\n"


def test_a_writable_file_in_a_read_only_folder_changes(project, change):
    path = project.put("folder/f", "old\n")
    path.parent.chmod(0o555)
    change("folder/f")
    path.parent.chmod(0o755)
    assert path.read_text() == "new\n"


def test_edits_from_many_threads_are_all_kept(project):
    path = project.put("f", "".join(f"<{n}>\n" for n in range(40)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: project.edit_file("f", f"<{n}>", f"[{n}]"), range(40)))
    assert path.read_text() == "".join(f"[{n}]\n" for n in range(40))


@pytest.mark.parametrize("escape", [r"\b", r"\f", r"\a", r"\0", r"\v", r"\x1b", r"\x01", r"\r"])
def test_a_change_that_adds_a_control_character_warns(project, escape):
    line = "x" + escape.encode().decode("unicode_escape") + "y"
    for name, arguments in (
        ("write_file", [f"a\n{line}\n"]),
        ("edit_file", ["b", line]),
        ("patch_file", [f"@@\n a\n-b\n+{line}\n"]),
    ):
        path = project.put("f", "a\nb\n")
        getattr(project, name)("f", *arguments)
        assert path.read_bytes() == f"a\n{line}\n".encode()
        (remark,) = project.remarks
        assert f"({escape}), first at line 2" in remark
        assert "raw string" in remark


def test_ordinary_text_and_control_characters_that_were_there_get_no_warning(project):
    project.put("f", "a\f\n")
    project.write_file("f", "1\tb\f\r\n2\t\\b\n")
    assert project.remarks == []
    project.edit_file("f", "b\f", "c\f")
    assert project.remarks == []


def test_writing_back_numbered_lines_warns(project):
    project.put("f", "a\nb\n")
    project.write_file("f", project.read_file("f", line_numbers=True))
    assert "line number" in project.remarks[0]
