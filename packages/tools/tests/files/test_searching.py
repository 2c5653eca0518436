import os
import re
import subprocess
from functools import partial
from pathlib import Path

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from generalist.core import ToolError


@pytest.fixture
def tree(project, tmp_path):
    """A project with links to a folder beside it."""
    for name in ("a.py", ".hidden.py", "src/b.py", "src/c.txt", "src/deep/d.py", ".git/e.py"):
        project.put(name, "needle\n")
    project.put("../outside/secret.py", "needle\n")
    (project / "door").symlink_to(tmp_path / "outside")
    (project / "src/window").symlink_to(tmp_path / "outside/secret.py")
    return project


def test_only_the_readers_say_what_they_read(project):
    readers = {name for name, tool in project.tools.items() if tool.spec.reads}
    assert readers == {"read_file", "view_image", "list_directory", "grep", "glob"}


def test_list_directory(tree):
    assert tree.list_directory() == [".git/", ".hidden.py", "a.py", "door", "src/"]
    with pytest.raises(ToolError, match=r"a\.py is a file"):
        tree.list_directory("a.py")


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        ("*.py", ".hidden.py a.py"),
        ("**/*.py", ".hidden.py a.py src/b.py src/deep/d.py"),
        ("./src/*", "src/b.py src/c.txt src/deep/ src/window"),
        ("**/", "src/ src/deep/"),
        ("src/**/?.{py,t{x,y}t}", "src/b.py src/c.txt src/deep/d.py"),
        ("{a,src/deep/d}.py", "a.py src/deep/d.py"),
        ("*/[!c].*", "src/b.py"),
        ("src/b.py", "src/b.py"),
        ("nowhere/*", ""),
    ],
)
def test_glob(tree, pattern, paths):
    assert tree.glob(pattern) == paths.split()


def test_results_are_paths_that_other_tools_accept(tree):
    assert tree.glob("*.py", "src") == ["src/b.py"]
    assert tree.grep("needle", "src/deep") == "src/deep/d.py:1:needle"


@pytest.mark.parametrize("name", ["grep", "glob"])
def test_a_wrong_folder_is_an_error(tree, name):
    with pytest.raises(ToolError, match="Did you mean src"):
        getattr(tree, name)("x", "srcs")


@pytest.mark.parametrize("pattern", ["../outside/*", "door/*", "src/../../outside/*", "{}/*"])
def test_a_pattern_that_leaves_the_project_tells_the_gate(tree, tmp_path, pattern):
    outside = tmp_path / "outside"
    pattern = pattern.format(outside)
    assert tree.tools["glob"].spec.reads({"pattern": pattern}) == outside
    assert tree.glob(pattern) == [str(outside / "secret.py")]


@pytest.mark.parametrize("pattern", ["*/../../outside/*", "{..,src}/outside/*", "{/x,src}/*"])
def test_a_pattern_cannot_leave_after_a_wildcard(tree, pattern):
    with pytest.raises(ToolError, match="before the first wildcard"):
        tree.glob(pattern)


@pytest.mark.parametrize("pattern", ["*/secret.py", "d[o]or/*", "{door,x}/*", ".?/*", r"\../*"])
def test_wildcards_do_not_pass_through_links_or_parents(tree, pattern):
    assert tree.glob(pattern) == []


@pytest.mark.parametrize("name", ["read_file", "list_directory", "grep"])
def test_a_named_link_is_judged_by_its_target(tree, tmp_path, name):
    assert tree.tools[name].spec.reads({"path": "door"}) == tmp_path / "outside"


def test_hostile_patterns_end(project):
    project.put("a" * 200)
    assert project.glob("*a" * 40 + "b") == []
    with pytest.raises(ToolError, match="braces"):
        project.glob("{a,b}" * 40)


def test_grep_skips_links_pipes_binaries_and_git(tree):
    tree.put("image", b"\0needle")
    os.mkfifo(tree / "pipe")
    names = [".hidden.py", "a.py", "src/b.py", "src/c.txt", "src/deep/d.py"]
    assert tree.grep("needle").splitlines() == [f"{name}:1:needle" for name in names]
    assert tree.grep("absent") == ""
    with pytest.raises(ToolError, match="not a regular file"):
        tree.grep("needle", "pipe")


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le"])
def test_grep_sees_past_marks_and_line_ends(project, codec):
    project.put("f", "\ufeffÉté\r\nb\r\nété".encode(codec))
    assert project.grep("(?i)^été$") == "f:1:Été\nf:3:été"


PATTERNS = ["a", "^$", "a$", r"a\s+b", r"a(?!\s)", r"\Ab", r"b\Z", "[^a]b", "", r"(?<!\s)b"]


@given(st.lists(st.text("ab ", max_size=4)), st.sampled_from(PATTERNS))
def test_grep_tries_each_line_alone(shared_project, lines, pattern):
    shared_project.put("f", "".join(f"{line}\n" for line in lines))
    found = [f"f:{n}:{line}" for n, line in enumerate(lines, 1) if re.search(pattern, line)]
    assert shared_project.grep(pattern, "f") == "\n".join(found)


PIECES = [
    *("a", "b", "ab", "k", "S", "é", "É", "\ufffd", " ", "]", "}", r"\.", r"\|", r"\x61", r"\w"),
    *("?", "*", "+", "{0}", "{,2}", "{2}", "{e<=1}", "|", ".", "^", "$", r"\b", "(?i)", "(?x)"),
    *("(a|b)", "(?:ab)", "(?!b)", "(?<=a)", "(?#a)", "[ab]", "[]a]", "[^]a]", "[[:alpha:]]", "[(]"),
]
LINES = st.lists(st.text("abAB kKsS\u212a\u017féÉ\ufffd.|]", max_size=5), max_size=8)


@settings(max_examples=400)
@given(LINES, st.lists(st.sampled_from(PIECES), max_size=5).map("".join), st.booleans())
def test_grep_passes_over_no_file_or_line_that_matches(shared_project, lines, pattern, any_case):
    try:
        compiled = regex.compile(pattern, regex.IGNORECASE if any_case else 0)
    except regex.error:
        return
    shared_project.put("one/f", "".join(f"{line}\r\n" for line in lines))
    found = [f"one/f:{n}:{line}" for n, line in enumerate(lines, 1) if compiled.search(line)]
    assert shared_project.grep(pattern, "one", ignore_case=any_case) == "\n".join(found)


@pytest.mark.parametrize("codec", ["utf-8", "utf-16", "utf-32", "cp1252"])
def test_grep_finds_text_late_in_a_file_of_any_encoding(project, codec):
    project.put("f", ("hay\n" * 20_000 + "un café au lait\n").encode(codec))
    assert project.grep("café") == "f:20001:un café au lait"


@pytest.mark.parametrize("codec", ["utf-16", "utf-32", "cp1252", "euc_jp"])
def test_grep_finds_ascii_in_a_file_of_any_encoding(project, codec):
    other = "これは日本語のテキストです" if codec == "euc_jp" else "un café au lait"
    project.put("f", f"{other}\nneedle\n".encode(codec))
    assert project.grep("needle") == "f:2:needle"


WORDS = st.lists(st.sampled_from(["ab", "cd", "ef", " ", "é", "\n", "\r\n"]), max_size=30)


@given(WORDS.map("".join), st.sampled_from(["ab.*cd", "cd.*ab.*ef", "ab.cd|ef$", "^ab", "(?i)AB"]))
def test_grep_finds_each_line_that_has_all_of_its_words(shared_project, text, pattern):
    shared_project.put("one/f", text)
    lines = enumerate(text.replace("\r\n", "\n").split("\n"), 1)
    found = [f"one/f:{number}:{line}" for number, line in lines if re.search(pattern, line)]
    assert shared_project.grep(pattern, "one") == "\n".join(found)


@pytest.mark.integration
@settings(max_examples=40)
@given(
    st.lists(
        st.lists(st.sampled_from(["needle\n", "hay\n", "\n", "hay\n" * 16_383]), max_size=9),
        min_size=2,
        max_size=2,
    ),
    st.integers(1, 3),
)
def test_context_is_what_the_grep_program_gives(new_project, files, context):
    project = new_project()
    for name, lines in zip("ab", files, strict=True):
        project.put(name, "".join(lines))
    command = ["grep", "-n", f"-C{context}", "needle", "a", "b"]
    expected = subprocess.run(command, cwd=project.root, capture_output=True, text=True).stdout
    assert project.grep("needle", context=context) == expected.removesuffix("\n")


@pytest.mark.parametrize(
    ("path", "glob", "names"),
    [
        (".", "*.py", ".hidden.py a.py src/b.py src/deep/d.py"),
        (".", "{a,c}.*", "a.py src/c.txt"),
        (".", "!*.py", "src/c.txt"),
        (".", "./src/*.py", "src/b.py"),
        (".", "deep/", "src/deep/d.py"),
        ("src", "src/**/*.py", "src/b.py src/deep/d.py"),
        ("src", "deep/*", "src/deep/d.py"),
        (".", "../outside/*", ""),
        (".", ".py", ""),
    ],
)
def test_grep_searches_the_files_that_a_glob_picks(tree, path, glob, names):
    found = tree.grep("NEEDLE", path, glob=glob, ignore_case=True)
    assert found.splitlines() == [f"{name}:1:needle" for name in names.split()]
    assert ["no file matches" in remark for remark in tree.remarks] == ([] if names else [True])


def test_the_glob_of_grep_may_be_absolute(tree):
    assert tree.grep("needle", glob=f"{tree.root}/src/*.py") == "src/b.py:1:needle"


def test_grep_is_bounded_and_says_so(project):
    project.put("many", "hay\n" * 100_000 + "needle\n" * 3_000)
    matches = project.grep("needle").splitlines()
    assert matches == [f"many:{n}:needle" for n in range(100_001, 102_001)]
    assert project.remarks[0].startswith("grep was cut at 2,000 matches")
    project.put("exact", "needle\n" * 2_000)
    assert project.grep("needle", "exact").count("needle") == 2_000
    assert project.remarks == []
    project.put("wide", "x" * 100_000 + "needle" + "y" * 100_000)
    assert re.fullmatch(r"wide:1:\[...\]x{100}needley{394}\[...\]", project.grep("needle", "wide"))
    assert "over 500 characters" in project.remarks[0]


def test_long_listings_say_that_they_were_cut(project):
    first = project.put("0")
    for number in range(1, 50_001):
        Path(f"{first}{number}").hardlink_to(first)
    for listing in (partial(project.glob, "*"), project.list_directory):
        assert len(listing()) == 50_000
        assert "was cut at 50,000" in project.remarks[0]


@pytest.mark.parametrize(
    ("pattern", "problem"),
    [
        ("f(", "not a valid regular expression"),
        (r"^(a|aa)+\1$", "takes too long on f"),
        ("(a{9999}){9999}", "too large"),
    ],
)
def test_a_bad_regex_is_explained(project, pattern, problem):
    project.put("f", "a" * 200 + "!")
    with pytest.raises(ToolError, match=problem):
        project.grep(pattern)
