import os
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from generalist.host import files


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_its_editor_saved_it(tmp_path, codec, end):
    path = tmp_path / "notes"
    path.write_bytes(f"un café{end}noir{end}".encode(codec))
    assert files.read_text(path) == "un café\nnoir\n"
    assert files.read_text(path, keep_line_ends=True) == f"un café{end}noir{end}"


def test_what_is_not_a_small_text_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "binary").write_bytes(b"a\0b")
    (tmp_path / "five").write_bytes(b"12345")
    assert files.read_text(tmp_path / "five", 5) == "12345"
    for name, error in [
        ("pipe", files.NotAFile),
        (".", files.NotAFile),
        ("binary", files.NotText),
        ("five", files.FileTooLarge),
        ("missing", FileNotFoundError),
    ]:
        with pytest.raises(error):
            files.read_text(tmp_path / name, 4)


def test_the_start_of_a_file_is_read_through_a_link_only_on_request(tmp_path):
    (tmp_path / "file").write_bytes(b"12345")
    (tmp_path / "link").symlink_to("file")
    assert files.read_start(tmp_path / "file", 2) == b"12"
    assert files.read_start(tmp_path / "link", 2) is None
    assert files.read_start(tmp_path / "link", 2, follow_link=True) == b"12"
    assert files.read_start("no\0such", 2) is None


@given(st.lists(st.binary(max_size=5)))
def test_output_reads_the_same_however_it_is_cut(chunks):
    decoder = files.output_decoder()
    text = "".join(map(decoder.decode, chunks)) + decoder.decode(b"", final=True)
    assert text == files.output_text(b"".join(chunks))


def test_a_written_file_and_its_new_folders_are_private(tmp_path):
    path = tmp_path / "a/b/file"
    files.write_atomically(path, b"new")
    assert path.read_bytes() == b"new"
    assert [mode(each) for each in (path, *path.parents[:2])] == [0o600, 0o700, 0o700]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("follow_link", [False, True])
def test_a_link_is_written_through_only_on_request(tmp_path, follow_link):
    (tmp_path / "file").write_bytes(b"old")
    link = tmp_path / "link"
    link.symlink_to("file")
    files.write_atomically(link, b"new", follow_link=follow_link)
    assert link.read_bytes() == b"new"
    assert link.is_symlink() == follow_link
    assert (tmp_path / "file").read_bytes() == (b"new" if follow_link else b"old")


def test_a_write_that_the_disk_refuses_changes_nothing(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("full")

    path = tmp_path / "file"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="full"):
        files.write_atomically(path, b"new")
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]
    files.write_atomically(path, b"new", durable=False)
    assert path.read_bytes() == b"new"


def test_only_abandoned_scratch_folders_are_removed(tmp_path):
    (tmp_path / ".draft-generalist-left/inner").mkdir(parents=True)
    with files.scratch_folder(tmp_path) as in_use:
        files.remove_abandoned_folders(tmp_path)
        assert list(tmp_path.iterdir()) == [in_use]
    assert not list(tmp_path.iterdir())


def test_a_temporary_file_is_safe_while_in_use_and_gone_afterwards(tmp_path):
    left = tmp_path / "left"
    left.touch()
    with files.temporary_file(tmp_path) as (path, _):
        assert files.TEMPORARY_FILE_NAME.fullmatch(path.name)
        files.remove_if_abandoned(path)
        files.remove_if_abandoned(left)
        assert list(tmp_path.iterdir()) == [path]
    assert not list(tmp_path.iterdir())


def test_a_private_file_is_not_opened_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to("file")
    with pytest.raises(OSError, match="symbolic link"):
        files.open_private(tmp_path / "link", os.O_RDWR | os.O_CREAT)
    files.open_private(tmp_path / "file", os.O_RDWR | os.O_CREAT).close()
    assert mode(tmp_path / "file") == 0o600
