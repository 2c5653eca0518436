"""Files that other agents accept load, and a bad one is named and skipped."""

import os
import subprocess
import sys

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

CLEAN = "---\nname: ship\ndescription: Ship it: café first\n---\n\nTag it.\n"
REUSING_FILES = settings(max_examples=60, suppress_health_check=list(HealthCheck), deadline=None)


@pytest.fixture
def load(skills, profile, write):
    def load(content, path="folder/SKILL.md"):
        write(profile / "skills" / path, content)
        catalogue = skills().catalogue()
        own = [entry.skill for entry in catalogue.listed.values() if entry.origin == "profile"]
        return [(skill.name, skill.description, skill.body) for skill in own], catalogue.problems

    return load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n"),
        "\n\n" + CLEAN,
        CLEAN.replace("name: ship", "# mine\nName : 'Ship' # short"),
        CLEAN.replace("ship", "ship # short\nallowed-tools: [a, {\nmetadata:\n  name: other"),
        CLEAN.replace("ship", "ship\nWritten by: me"),
        CLEAN.replace("name", "  name").replace("description", "  description"),
        CLEAN.replace("Ship it: café first", '"Ship it: caf\\u00e9 first"'),
        CLEAN.replace("Ship it: café first", ">-\n  Ship it:\n  café first"),
        CLEAN.replace("Ship it: café first", "|\n\tShip it:\n\n\tcafé first"),
        CLEAN.replace("Ship it: café first", "\n  Ship it:\n  café first"),
        CLEAN.replace("café first", "\nwhen_to_use: café first"),
    ],
)
def test_each_spelling_reads_like_the_clean_file(load, content):
    assert load(content) == ([("ship", "Ship it: café first", "Tag it.")], [])


@pytest.mark.parametrize("path", ["ship/skill.md", "ops/release/Ship/SKILL.MD"])
def test_without_front_matter_the_folder_and_first_paragraph_serve(load, path):
    body = "# Shipping\n\nTag it\nfirst.\n\nThen push."
    assert load(body, path) == ([("ship", "Tag it first.", body)], [])


def test_a_name_is_one_word_that_cannot_be_a_path(load):
    assert load("---\nname: ../My Skill/\n---\nGo.")[0] == [("my-skill", "Go.", "Go.")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (b"\x89PNG\0\0", "not text"),
        ("---\nname: x\nGo.", "has no end"),
        pytest.param("x" * (2**20 + 1), "1 MiB", id="huge"),
    ],
)
def test_a_bad_file_is_named_and_the_rest_load(load, content, cause):
    load(CLEAN)
    found, [problem] = load(content, "bad/SKILL.md")
    assert [name for name, _, _ in found] == ["ship"]
    assert "bad/SKILL.md" in problem
    assert cause in problem


def test_links_in_the_profile_are_followed_and_loops_and_pipes_do_not_hang(
    load, profile, tmp_path, write
):
    own = profile / "skills"
    (own / "pipe").mkdir(parents=True)
    os.mkfifo(own / "pipe" / "SKILL.md")
    (own / "linked").symlink_to(write(tmp_path / "elsewhere" / "SKILL.md").parent)
    (own / "up").symlink_to(own)
    (own / "loop").symlink_to(own / "loop")
    write(own / ".archive" / "old" / "SKILL.md")
    found, [problem] = load(CLEAN)
    assert [name for name, _, _ in found] == ["ship", "linked"]
    assert "not an ordinary file" in problem


def test_two_of_one_name_are_reported(load):
    load(CLEAN)
    found, [problem] = load(CLEAN + "More.", "other/SKILL.md")
    assert len(found) == 1
    assert "same name" in problem


@REUSING_FILES
@given(
    st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1).filter(str.strip),
    st.sampled_from([None, '"', "'", ">", "|"]),
)
def test_any_description_that_yaml_writes_is_read_back(load, description, style):
    head = yaml.safe_dump({"description": description}, default_style=style, width=30)
    [(_, read, _)], _ = load(f"---\n{head}---\nGo.")
    assert read == " ".join(description.split())


@REUSING_FILES
@given(st.lists(st.sampled_from([*"\n\t \"'>|:#[{\\&*!x", "---\n", "name:", "description: "])))
def test_any_file_is_loaded_or_reported(load, parts):
    found, problems = load("---\n" + "".join(parts))
    assert len(found) + len(problems) == 1


def test_the_bundled_skills_load_without_yaml(tmp_path):
    code = (
        "import sys; from pathlib import Path; from generalist import tools; here = Path.cwd()\n"
        "from generalist.tools._internal import Skills, SkillSettings\n"
        "skills = Skills(tools.Surroundings(here, here, here), here, SkillSettings())\n"
        "print(len(skills.catalogue().listed), skills.catalogue().problems, 'yaml' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"8 [] False\n"
