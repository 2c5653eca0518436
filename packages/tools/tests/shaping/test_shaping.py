import asyncio
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from generalist.core import ToolCall, ToolError
from generalist.tools import CompressionSettings, Shaping, Surroundings

GREP = "".join(f"src/some/deep/module.py:{n}:    x = {n}\r\n" for n in range(40))
ROWS = json.dumps([{"name": f"item {n}", "size": n, "tag": "1"} for n in range(40)], indent=2)
PAGE = f"<html><script>{'x<y;' * 200}</script><h1>A &amp; B</h1><a href='/c'>See</a></html>"
LOG = "".join(f"12:00:{n:02} \x1b[33mWARN\x1b[0m retrying\n" for n in range(40)) + "1%\r100%\n"
TESTS = "".join(f"t.py::test_{n} PASSED   [ 9%]\n" for n in range(40)) + "t.py::test_x FAILED\n"
SOURCE = "def f():\n    # A long remark on what follows.\n    return 1\n" * 20
DIFF = "diff --git a/f b/f\nindex 1234567..89abcde\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n same\n-a\n" * 20


def script(code="print(result)"):
    return ToolCall("1", "python", {"code": code})


def make(folder, **settings):
    settings = CompressionSettings(**{"enabled": True} | settings)
    return Shaping(Surroundings(folder, folder, folder), settings)


async def recall(shaping, shaped, **arguments):
    key = re.search(r'evidence_recall\("(\w+)"\)\]$', shaped)[1]
    return await shaping.tools()[0].run({"key": key, **arguments}, None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (GREP, "src/some/deep/module.py:\n0:    x = 0\r\n1:"),
        (f"Found:\n{ROWS}\nEnd", 'Found:\n40 objects as rows of name,size,tag:\nitem 0,0,"1"\n'),
        ('{\n"n": 0.10000000000000000001,' + " " * 600 + '"m": 1}', '{"n":0.10000000000000000001,'),
        (f"Untrusted:\n{PAGE}", "Untrusted:\n# A & B\nSee </c>"),
        (LOG, "12:00:00 WARN retrying\n[repeated 39 more times, until 12:00:39]\n100%\n"),
        (TESTS, "[40 lines of passing tests]\nt.py::test_x FAILED\n"),
        (DIFF, "diff --git a/f b/f\n@@ -1 +1 @@\n same\n-a\n"),
    ],
    ids=["grep", "table", "compact", "html", "log", "tests", "diff"],
)
async def test_each_shape_is_shortened_and_recalled_after_a_restart(tmp_path, text, expected):
    shaped = make(tmp_path).shape(script("print(tools.http_fetch(url))"), text)
    assert shaped.startswith(expected)
    assert await recall(make(tmp_path), shaped) == text
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.glob("evidence/*"))


def test_it_is_off_by_default_and_offers_nothing(tmp_path):
    shaping = Shaping(Surroundings(tmp_path, tmp_path, tmp_path))
    assert (shaping.shape(script(), GREP), list(shaping.tools())) == (GREP, [])


@pytest.mark.parametrize(
    ("settings", "shaped"),
    [
        ({"enabled": False, "search": {"enabled": True}}, True),
        ({"search": {"enabled": False}}, False),
        ({"search": {"methods": {"group": False}}}, False),
        ({"min_size": 10_000}, False),
    ],
)
def test_the_switches(tmp_path, settings, shaped):
    assert (make(tmp_path, **settings).shape(script(), GREP) != GREP) == shaped


def test_an_unknown_method_is_refused():
    with pytest.raises(ValidationError, match="use table, compact"):
        CompressionSettings(data={"methods": {"toon": False}})


@pytest.mark.parametrize("code", ["print(tools.read_file(p))", "print(tools.bash('cat f'))"])
@pytest.mark.parametrize("text", [ROWS, PAGE, SOURCE, LOG], ids=["json", "html", "source", "log"])
def test_a_file_stays_exact(tmp_path, code, text):
    assert make(tmp_path).shape(script(code), text) == text


def test_what_spoils_quoting_runs_only_when_turned_on(tmp_path):
    assert make(tmp_path).shape(script(), SOURCE) == SOURCE
    on = make(tmp_path, source={"methods": {"comments": True}}, diff={"methods": {"context": True}})
    assert "remark" not in on.shape(script("print(tools.read_file(p))"), SOURCE)
    assert "same" not in on.shape(script(), DIFF)


async def test_what_was_recalled_is_not_shaped_again_even_by_a_later_script(tmp_path):
    shaping = make(tmp_path)
    part = await recall(shaping, shaping.shape(script(), GREP), offset=5, limit=900)
    assert part == GREP[5:905]
    for printed in (part, f"Here it is:\n{GREP}"):
        assert shaping.shape(script(), printed) == printed
    report = await shaping.commands()[0].run("")
    assert report.rows[0][:3] == ("search", "group", "1")
    assert "recalled: 1" in report.note


def test_the_original_stays_if_it_cannot_be_stored(tmp_path):
    (tmp_path / "evidence").touch()
    assert make(tmp_path).shape(script(), GREP) == GREP


async def test_old_originals_make_way(tmp_path):
    shaping, shaped = make(tmp_path, store_megabytes=1), []
    for n in range(8):
        shaped.append(shaping.shape(script(), f"{n}\n{GREP * 110}"))
        await asyncio.sleep(0.02)  # a file's time is coarse
    await shaping.aclose()
    assert sum(path.stat().st_size for path in tmp_path.glob("evidence/*")) <= 1_000_000
    assert (await recall(shaping, shaped[-1])).startswith("7")
    with pytest.raises(ToolError, match="run the call again"):
        await recall(shaping, shaped[0])


PIECES = st.sampled_from([GREP, ROWS, PAGE, LOG, TESTS, DIFF, "\n", "[{", "<!--", "\ud800"])


@given(st.lists(PIECES | st.text(max_size=9), max_size=6).map("".join))
def test_any_result_is_untouched_or_smaller_and_recoverable(tmp_path_factory, text):
    shaping = make(tmp_path_factory.getbasetemp() / "any-result", min_size=0)
    if (shaped := shaping.shape(script("fetch()"), text)) != text:
        assert len(shaped) < len(text)
        assert asyncio.run(recall(shaping, shaped)) == text
