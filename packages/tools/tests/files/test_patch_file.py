import difflib
import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from generalist.core import ToolError

NO_NEWLINE = "\\ No newline at end of file\n"
BODY = " a\n\n-b\n+B\n c\n"


@pytest.mark.parametrize(
    "diff",
    [
        f"--- a/f\n+++ b/f\n@@ -1,4 +1,4 @@\n{BODY}",
        f"diff --git a/f b/f\nindex 1..2 100644\n--- a/f\n+++ b/f\n@@ -1,4 +1,4 @@\n{BODY}",
        f"@@ -90,1 +7,99 @@\n{BODY}",
        f"@@ -1 +1 @@\n{BODY}\n\n",
        f"@@\n{BODY}",
        f"@@ ... @@\n{BODY}",
        BODY,
        f"--- f\n+++ f\n{BODY}".rstrip(),
        f"Here it is:\n```diff\n@@\n{BODY}```\nThat is all.\n",
        f"*** Begin Patch\n*** Update File: f\n@@\n{BODY}*** End Patch\n",
        f"\ufeff@@\n{BODY}".replace("\n", "\r\n"),
        "@@\na  \n\n-b\n+B\nc\n",
    ],
)
def test_diffs_as_models_write_them(project, diff):
    path = project.put("f", "a\n\nb\nc\n")
    assert project.patch_file("f", diff) == "Patched f: applied 1 hunk, at line 1."
    assert path.read_bytes() == b"a\n\nB\nc\n"


@pytest.mark.parametrize(
    ("before", "body", "after"),
    [
        (b"a\r\nb\r\n", "-a\n+x\n+y\n b\n", b"x\r\ny\r\nb\r\n"),
        (b"a\r\nb\nc\r\n", " a\n-b\n+x\n c\n", b"a\r\nx\nc\r\n"),
        (b"a\nb", "-a\n+x\n b\n", b"x\nb"),
        (b"a\r\nb", " b\n+c\n", b"a\r\nb\r\nc"),
        (b"a\nb", f"-b\n{NO_NEWLINE}+b\n", b"a\nb\n"),
        (b"b\nb\n", f"-b\n+x\n{NO_NEWLINE}", b"b\nx"),
        (b"\xef\xbb\xbfa\n", "-a\n+x\n", b"\xef\xbb\xbfx\n"),
        (b"\xef\xbb\xbfa\n", "-\ufeffa\n+\ufeffx\n", b"\xef\xbb\xbfx\n"),
        (b"\xc3\xa9\xff\na\n", " é\ufffd\n-a\n+x\n", b"\xc3\xa9\xff\nx\n"),
        ("a\r\n".encode("utf-16"), "-a\n+é\n", "é\r\n".encode("utf-16")),
        (b"a\x0cb\nc\n", " a\x0cb\n-c\n", b"a\x0cb\n"),
        (b"-- a\nb\nc\n", "--- a\n+++ x\n@@\n-c\n", b"++ x\nb\n"),
        (b"```\na\n```\n", " ```\n-a\n+```\n ```\n", b"```\n```\n```\n"),
        (b"a\nb\nc\n", "-a\n+x\n b\n@@\n b\n-c\n+y\n", b"x\nb\ny\n"),
        (b"a\nb\nc\n", "-c\n+y\n@@\n-a\n+x\n", b"x\nb\ny\n"),
        (b"f:\nx\ng:\nx\n", "@@ g:\n-x\n+y\n", b"f:\nx\ng:\ny\n"),
    ],
)
def test_every_other_byte_stays(project, before, body, after):
    path = project.put("f", before)
    project.patch_file("f", f"@@\n{body}")
    assert path.read_bytes() == after


@pytest.mark.parametrize(
    "diff",
    [
        "--- /dev/null\n+++ b/new/f\n@@ -0,0 +1,3 @@\n+a\n+\n+b\n",
        "@@ -0,0 +1 @@\n+a\n+\n+b\n",
        "*** Begin Patch\n*** Add File: new/f\n+a\n\n+b\n*** End Patch",
    ],
)
def test_a_diff_can_create_a_file(project, diff):
    project.patch_file("new/f", diff)
    assert (project / "new/f").read_text() == "a\n\nb\n"


def test_a_missing_file_is_not_created_by_accident(project):
    with pytest.raises(ToolError, match="does not exist"):
        project.patch_file("f", "@@\n+a\n")


@pytest.mark.parametrize(
    ("diff", "problem"),
    [
        ("@@\n-one\n+1\n@@\n two\n-tree\n", r"(?s)Hunk 2 of 2.* 4\| three\nLine 4 is 'three'"),
        ("@@\n-x\n+y\n", "fits at lines 2, 6"),
        ("@@ -4 +4 @@\n-x\n+y\n", "fits at lines 2, 6"),
        ("@@\n+y\n", "does not say where"),
        ("@@ -99,0 +99 @@\n+y\n", "does not say where"),
        ("@@\n-one\n+1\n@@\n-one\n+2\n", "same lines"),
        ("--- f\n+++ f\n@@\n-one\n--- g\n+++ g\n@@\n-two\n", "more than one file"),
        ("diff --git a/f b/f\n@@\n-one\ndiff --git a/g b/g\n@@\n-two\n", "more than one file"),
        ("*** Update File: f\n-one\n*** Add File: g\n+two\n", "more than one file"),
        ("--- /dev/null\n+++ f\n@@\n+a\n", "exists"),
        ("--- f\n+++ /dev/null\n@@\n-one\n", "cannot delete"),
        ("@@\n-one\n+one\n", "as it is"),
        ("please fix it", "no changes"),
        ("", "no changes"),
    ],
)
def test_a_refusal_says_what_to_do_and_changes_nothing(project, diff, problem):
    text = "one\nx\ntwo\nthree\nfour\nx\n"
    path = project.put("f", text)
    with pytest.raises(ToolError, match=problem):
        project.patch_file("f", diff)
    assert path.read_text() == text


def test_a_choice_made_by_line_number_is_reported(project):
    path = project.put("f", "x\n" + "-\n" * 20 + "x\n")
    assert "line 22 was nearest" in project.patch_file("f", "@@ -21 +21 @@\n-x\n+y\n")
    assert path.read_text().endswith("-\ny\n")


def test_thousands_of_unnumbered_hunks_apply_to_a_large_file(project):
    path = project.put("f", "".join(f"}}\n{n}\n" for n in range(50_000)))
    project.patch_file("f", "".join(f"@@\n }}\n-{n}\n+x\n" for n in range(0, 50_000, 10)))
    assert path.read_text() == "".join(f"}}\n{n if n % 10 else 'x'}\n" for n in range(50_000))


def unified(before, after, context):
    lines = difflib.unified_diff(
        before.splitlines(keepends=True), after.splitlines(keepends=True), "a/f", "b/f", n=context
    )
    return "".join(line if line.endswith("\n") else f"{line}\n{NO_NEWLINE}" for line in lines)


AWKWARD = ["a", "b", "", " a", "a ", "-- a", "++ b", "@@", "```", "\\ x", "*** End Patch"]
texts = st.builds(
    lambda lines, end: "\n".join(lines) + end,
    st.lists(st.sampled_from(AWKWARD), max_size=14),
    st.sampled_from(["\n", ""]),
)


@settings(max_examples=400)
@given(texts, texts, st.integers(0, 3), st.sampled_from(["\n", "\r\n"]))
def test_any_true_diff_applies(shared_project, before, after, context, end):
    assume(before != after and (end == "\n" or "\n" in before))
    path = shared_project.put("f", before.replace("\n", end))
    shared_project.patch_file("f", unified(before, after, context))
    assert path.read_bytes().decode() == after.replace("\n", end)


@given(
    st.lists(st.sampled_from(["{}\n", "{}\n", "{}\n", "", "new\n", "{}\nnew\n"]), min_size=1),
    st.data(),
)
def test_wrong_numbers_do_not_matter_where_lines_differ(shared_project, changes, data):
    before = "".join(f"{n}\n" for n in range(len(changes)))
    after = "".join(change.format(n) for n, change in enumerate(changes))
    assume(before != after)
    headers = st.just("@@") | st.integers(0, 50).map("@@ -{0},7 +{0},1 @@".format)
    diff = re.sub("@@.*", lambda _: data.draw(headers), unified(before, after, 2))
    path = shared_project.put("f", before)
    shared_project.patch_file("f", diff)
    assert path.read_text() == after
