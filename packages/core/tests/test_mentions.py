"""Which file an `@` in a prompt attaches, and what is sent of a notebook."""

import json

import pytest

from generalist.core import Agent, Gate, Notice, Session

PLOT = "iVBORw0KGgo" + "Ab9+" * 25_000


@pytest.fixture
def mention(model, tmp_path):
    async def send(prompt):
        provider = model("Ok.")
        session = Session(Agent(provider, gate=Gate(secrets=["sk-our-own-key"])), cwd=tmp_path)
        events = []
        session.subscribe(events.append)
        session.start()
        session.submit(prompt)
        await session.settled()
        await session.aclose()
        files = {a.name: a.text for a in provider.requests[0].messages[-1].attachments}
        return files, [event.text for event in events if isinstance(event, Notice)]

    return send


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("Shot 9.41\u202fAM.txt", "Shot\\ 9.41\u202fAM.txt"),
        ("Shot 9.41\u202fAM.txt", "Shot\\ 9.41\\ AM.txt,"),
        ("Shot 9.41\u202fAM.txt", '"Shot 9.41 AM.txt"'),
        ("a b.txt", "a\xa0b.txt"),
        ("cafe\u0301/Bob\u2019s \u2013 CV.txt", '"caf\xe9/Bob\'s - CV.txt"'),
        ("caf\xe9", "cafe\u0301"),
        ("Docs/README.md", "docs/readme.md."),
        ("app/[id]/page.tsx", "app/[id]/page.tsx"),
        ("app/[id]/page.tsx", r"app/\[id\]/page.tsx"),
        ("app/[id]", "app/[id])."),
        ("copy (1).txt", r"copy\ \(1\).txt"),
        ("copy (1).txt", "'copy (1).txt'"),
        ("a.txt", "a.txt\u3000please"),
        ("a.txt", "nobody\xa0@a.txt"),
    ],
)
async def test_a_file_is_found_however_its_name_is_typed(mention, tmp_path, name, typed):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("found")
    files, warnings = await mention(f"See @{typed} now")
    assert (list(files.values()), warnings) == (["found"], [])
    assert (tmp_path / next(iter(files))).samefile(tmp_path / name)


async def test_an_exact_name_wins_and_a_doubtful_one_is_not_guessed(mention, tmp_path):
    (tmp_path / "a\xa0b.txt").write_text("no-break")
    (tmp_path / "a\u202fb.txt").write_text("narrow")
    files, warnings = await mention('@a\u202fb.txt and @"a b.txt", @... and @ alone')
    assert files == {"a\u202fb.txt": "narrow"}
    assert warnings == ["@a b.txt is not attached: it could be a<U+00A0>b.txt or a<U+202F>b.txt."]


async def test_a_notebook_is_sent_as_its_cells(mention, tmp_path):
    plot = {"data": {"image/png": PLOT * 40, "text/plain": ["<Figure>"]}}
    cells = [{"cell_type": "code", "source": [f"plot({n})"], "outputs": [plot]} for n in range(5)]
    outputs = [
        {"text": ["\x1b[31mfirst\x1b[0m\n", "sk-our-own-key\n" * 5_000]},
        {"ename": "KeyError", "evalue": "'x'"},
    ]
    cells += [
        {"cell_type": "markdown", "source": f"# Title ![](data:image/png;base64,{PLOT})"},
        {"cell_type": "code", "source": ["a\n", "b"], "outputs": outputs},
    ]
    (tmp_path / "n.ipynb").write_text(json.dumps({"cells": cells}))
    files, warnings = await mention("@n.ipynb")
    text = files["n.ipynb"]
    assert "[Cell 4: code]\nplot(4)\n[Output]\n<Figure>\n[image/png left out]\n" in text
    assert "[Cell 5: markdown]\n# Title ![](data:image/png;base64,[base64 left out])" in text
    assert "a\nb\n[Output]\nfirst\n[redacted]\n" in text
    assert text.endswith("KeyError: 'x'")
    assert "sk-" not in text
    assert len(text) < 3_000
    assert warnings == []


@pytest.mark.parametrize("start", ['<<<<<<< HEAD\n{"a": ', '{"cells": [1], "a": '])
async def test_a_damaged_notebook_is_sent_as_it_is_less_its_images(mention, tmp_path, start):
    (tmp_path / "n.ipynb").write_text(f'{start}"{PLOT}"}}')
    files, _ = await mention("@n.ipynb")
    assert files == {"n.ipynb": f'{start}"[base64 left out]"}}'}
