import asyncio
import json
import tempfile
import time
from contextlib import aclosing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generalist.archive import Episode, Memory, Scope
from generalist.core import ConfigError

QUERIES = {
    "Call load_user_config first": ["load_user_config", "loadUserConfig", "CONFIG", "user?"],
    "It is in parseHTTPResponse": ["parse_http_response", "http", "parsehttpresponse"],
    "We use Go on the CI": ["go", "ci", '"go" AND NOT (ci*'],
    "The engine is C++ now": ["c++"],
    "数据库在上海": ["数据库", "上海", "海", "数据库在哪里"],
    "Meet at the café": ["CAFE", "meeting"],
    "Arrows are => here": ["=>", "here"],
    "Two libraries were deployed": ["library", "deploying"],
}
NOTES = """---
name: notes
---
# Tools
- Formats with ruff
  - never black
* Tests with pytest

A paragraph
on two lines.
```sh
# not a heading

make
```
§
Lives in Zürich
"""


async def prompts(memory, query, limit=10):
    return [each.prompt for each in await memory.search(query, limit=limit)]


async def test_any_typed_query_finds_its_episode(memory):
    await memory.add(map(Episode, QUERIES))
    for text, queries in QUERIES.items():
        for query in queries:
            assert await prompts(memory, query) == [text], query


async def test_rare_words_more_words_and_newer_episodes_rank_higher(memory):
    now = time.time()
    await memory.add(Episode(f"build number {n}", created=now) for n in range(20))
    await memory.add([Episode("formatter is ruff", created=now), Episode("build the formatter")])
    await memory.add([Episode("formatter is black", created=now - 1e7)])
    assert await prompts(memory, "build formatter", 3) == [
        "build the formatter",
        "formatter is ruff",
        "formatter is black",
    ]


async def test_an_old_episode_is_found_by_words_that_are_each_common(memory, remember):
    await remember("small").add([Episode("alpha alone")])
    await memory.add([Episode("alpha beta", created=1)])
    await memory.add(Episode(f"{word} {n}") for n in range(1_600) for word in ("alpha", "beta"))
    assert await prompts(memory, "alpha beta", 1) == ["alpha beta"]
    assert await prompts(remember("small"), "alpha") == ["alpha alone"]


@settings(max_examples=10, deadline=None)
@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=10), st.text())
def test_any_text_finds_itself_and_survives_an_export(texts, query):
    async def check(folder):
        ours, theirs = Memory(folder, Scope.shared()), Memory(folder, Scope("b", "b"))
        async with aclosing(ours), aclosing(theirs):
            await ours.add(Episode(text, created=1.5) for text in texts)
            await ours.search(query + "\ud800")
            await theirs.import_file(await ours.export_file())
            for text in texts:
                assert Episode(text, created=1.5) in await theirs.search(text)

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(check(Path(folder)))


async def test_notes_are_imported_once_however_the_file_was_saved(memory, tmp_path):
    path = tmp_path / "MEMORY.md"
    path.write_text(NOTES)
    assert await memory.import_file(path) == 4
    assert [each["prompt"] for each in json.loads(await memory.export())["episodes"]] == [
        "Tools: Formats with ruff\n  - never black",
        "Tools: Tests with pytest",
        "Tools: A paragraph\non two lines.\n```sh\n# not a heading\n\nmake\n```",
        "Tools: Lives in Zürich",
    ]
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        path.write_text(NOTES, encoding, newline="\r\n")
        assert await memory.import_file(path) == 0
    assert await memory.import_file(await memory.export_file()) == 0


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda text: text[:-9], "not valid JSON"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer generalist"),
        (lambda text: text.replace('"second"', "7"), "episode 2 prompt"),
        (lambda text: "[]", 'lacks "format"'),
        (lambda text: "\0", "not text"),
    ],
)
async def test_a_faulty_export_is_named_and_adds_nothing(remember, tmp_path, change, problem):
    await remember().add([Episode("first"), Episode("second")])
    path = tmp_path / "export.json"
    path.write_text(change(await remember().export()))
    with pytest.raises(ConfigError, match=problem):
        await remember("other").import_file(path)
    assert (await remember("other").status()).episodes == 0


async def test_a_note_keeps_every_heading_above_it(memory, tmp_path):
    path = tmp_path / "USER.md"
    path.write_text("# Work\n## Editor\n- vim\n\nHome\n====\n## Editor\n- vim\n")
    await memory.import_file(path)
    notes = [each["prompt"] for each in json.loads(await memory.export())["episodes"]]
    assert notes == ["Work: Editor: vim", "Home: Editor: vim"]


async def test_an_export_leaves_the_users_own_files_beside_it_alone(tmp_path):
    own = tmp_path / ".draft-novel"
    own.write_text("Chapter 1")
    async with aclosing(Memory(tmp_path / "profile", Scope.shared())) as memory:
        await memory.export_file(tmp_path / "export.json")
    assert own.read_text() == "Chapter 1"
