import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from generalist.core import ToolError


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb\n", "x\ny\nz\n", b"x\r\ny\r\nz\r\n"),
        (b"a\r\nb\r\n", "a", "a\nx", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "a\r", "x\r", b"x\r\nb\r\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nb\nX\nd", b"a\r\nb\nX\r\nd\n"),
        (b"a\nb", "a", "x", b"x\nb"),
        (b"a", "a", "x\r\ny", b"x\r\ny"),
        (b"\xef\xbb\xbfa\n", "a", "x", b"\xef\xbb\xbfx\n"),
        (b"\xef\xbb\xbfa\n", "\ufeffa", "x", b"\xef\xbb\xbfx\n"),
        (b"\xc3\xa9\xff = 1\n", "é\ufffd = 1", "é\ufffd = 2", b"\xc3\xa9\xff = 2\n"),
        (b"\xc3\xa9\xff = 1\n", "\udcff = 1", "x\udcff = 2", b"\xc3\xa9x\xff = 2\n"),
        ("a\r\nb".encode("utf-16"), "a\n", "é\n\n", "é\r\n\r\nb".encode("utf-16")),
    ],
)
def test_every_other_byte_stays(project, before, old, new, after):
    path = project.put("f", before)
    project.edit_file("f", old, new)
    assert path.read_bytes() == after


@given(
    *[st.text("ab\n", min_size=n, max_size=4) for n in (0, 1, 0, 0)],
    st.sampled_from(["\n", "\r\n"]),
)
def test_all_is_replace_in_the_files_line_ends(shared_project, head, old, tail, new, end):
    assume(old != new)
    text = f"{head}{old}{tail}\n"
    path = shared_project.put("f", text.replace("\n", end))
    shared_project.edit_file("f", old, new, all=True)
    assert path.read_bytes().decode() == text.replace(old, new).replace("\n", end)


def test_line_ends_can_be_changed_on_purpose(project):
    path = project.put("f", "a\r\nb\r\n")
    note = project.edit_file("f", "\r\n", "\n", all=True)
    assert note == "Edited f: replaced 2 matches, at lines 1, 2."
    assert path.read_bytes() == b"a\nb\n"


@pytest.mark.parametrize(
    ("old", "problem"),
    [
        ("", "old is empty"),
        ("new", "are the same"),
        ("x = 1", "at lines 1, 4"),
        ("zz", "more than once"),
        ("def total():\n  return 2", r"3\|     return 2\nLine 3 is '    return 2', but you gave"),
        ("def totals()", r"2\| def total\(\):"),
        ("unheard of", "Nothing in the file is like it"),
    ],
)
def test_a_refusal_says_what_to_do_and_changes_nothing(project, old, problem):
    text = "x = 1\ndef total():\n    return 2\nx = 1\nzzz\n"
    path = project.put("f", text)
    with pytest.raises(ToolError, match=problem):
        project.edit_file("f", old, "new")
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("old", "advice"),
    [
        ("     1\tdef f():\n     2\t    pass\n", "line numbers"),
        ("2:     pass", "line numbers"),
        ("1| def f():", "line numbers"),
        ("src/f.py:1:def f():\nsrc/f.py-2-    pass", "line numbers"),
        ("word = '\bx'", "raw string"),
        ("print('a\n')", "raw string"),
        ("def f():\\n    pass", "a backslash and an n"),
        ("say('it's')", r"it\u2019s"),
        ("y" * 300 + "2", "y1', but you gave"),
    ],
)
def test_a_common_mistake_in_old_is_named(project, old, advice):
    text = "def f():\n    pass\nword = '\\bx'\nprint('a\\n')\nsay('it\u2019s')\n" + "y" * 300 + "1"
    project.put("f", text)
    with pytest.raises(ToolError) as caught:
        project.edit_file("f", old, "new")
    assert advice in str(caught.value)
