import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generalist.core import ToolError

CALLS = {
    "read_file": (),
    "write_file": ("x",),
    "edit_file": ("a", "b"),
    "patch_file": ("@@\n-a\n+b\n",),
}


@given(st.text("ab\r\n\f"), st.integers(1, 6), st.none() | st.integers(1, 6))
def test_offset_and_limit_count_lines_from_one(shared_project, text, offset, limit):
    with shared_project.put("f", text).open("rb") as file:
        lines = [line.decode() for line in file]
    if "\n" not in text:
        lines = [line.decode() for line in text.encode().splitlines(keepends=True)]
    if offset > max(len(lines), 1):
        with pytest.raises(ToolError, match=f"has {len(lines)} lines"):
            shared_project.read_file("f", offset, limit)
    else:
        assert shared_project.read_file("f", offset, limit) == "".join(lines[offset - 1 :][:limit])


@pytest.mark.parametrize("arguments", [{"offset": 0}, {"offset": -1}, {"limit": 0}])
def test_a_bad_range_is_refused(project, arguments):
    project.put("f", "a\n")
    with pytest.raises(ToolError, match=next(iter(arguments))):
        project.read_file("f", **arguments)


@settings(deadline=None)
@given(st.binary().filter(lambda b: b"\0" not in b and b[:2] not in (b"\xff\xfe", b"\xfe\xff")))
def test_text_is_written_back_byte_for_byte(shared_project, data):
    path = shared_project.put("f", data)
    shared_project.write_file("f", shared_project.read_file("f"))
    assert path.read_bytes() == data


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_marked_file_is_written_back_as_it_was(project, codec):
    data = "\ufeffé\r\n😀".encode(codec)
    path = project.put("f", data)
    assert project.read_file("f", offset=2) == "😀"
    project.write_file("f", project.read_file("f"))
    assert path.read_bytes() == data


def test_a_huge_file_is_read_only_in_parts(project):
    path = project.put("log", "".join(f"{n:015}\n" for n in range(1, 200_001)))
    os.truncate(path, 8 * 2**30)
    assert project.read_file("log", 65_536, 2) == "000000000065536\n000000000065537\n"
    assert project.read_file("log", 65_537, 1) == "000000000065537\n"
    with pytest.raises(ToolError, match="offset and limit"):
        project.read_file("log")
    with pytest.raises(ToolError, match="too large to edit"):
        project.edit_file("log", "1", "2")


@pytest.mark.parametrize("name", CALLS)
def test_only_regular_files_are_opened(project, name):
    os.mkfifo(project / "pipe")
    (project / "folder").mkdir()
    (project / "loop").symlink_to("loop")
    project.put("file")
    problems = {
        "pipe": "not a regular file",
        "folder": "is a folder",
        "a\0b": "not a valid path",
        "x" * 300: "too long",
    }
    for path, problem in problems.items():
        with pytest.raises(ToolError, match=problem):
            getattr(project, name)(path, *CALLS[name])
    for path in ("loop", "file/below"):
        with pytest.raises(ToolError):
            getattr(project, name)(path, *CALLS[name])


def test_a_binary_file_is_refused(project):
    project.put("image", b"\x89PNG\0a")
    with pytest.raises(ToolError, match="binary"):
        project.read_file("image")


@pytest.mark.parametrize("path", ["src/mian.py", "src/MAIN.PY2", "scr/main.py"])
def test_a_missing_file_suggests_near_names(project, path):
    project.put("src/main.py")
    with pytest.raises(ToolError, match=r"Did you mean src/main\.py\?"):
        project.read_file(path)


def test_a_tilde_is_the_home_folder(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "note").write_text("home")
    project.put("~$draft", "here")
    assert project.read_file("~/note") == "home"
    assert project.read_file("~$draft") == "here"


def test_lines_are_numbered_on_request(project):
    project.put("f", "\ufeffa\fb\r\n\nc")
    assert project.read_file("f", line_numbers=True) == "     1\ta\fb\r\n     2\t\n     3\tc"
    assert project.read_file("f", 2, 1, line_numbers=True) == "     2\t\n"
