"""New skills: one from its text, or one from several."""

import json
from collections.abc import Sequence
from pathlib import Path

from generalist.core import ConfigError
from generalist.tools._custom.skill_library.candidates import is_skill_file
from generalist.tools._custom.skill_library.tree import File, Tree, moved, read_content
from generalist.tools._custom.skills.placeholders import FOLDER
from generalist.tools._custom.skills.reading import read_skill

_LONGEST_DESCRIPTION = 1024


def compose(name: str, description: str, body: str) -> Tree:
    description = " ".join(description.split())
    if not 0 < len(description) <= _LONGEST_DESCRIPTION:
        raise ConfigError(f"A description takes 1 to {_LONGEST_DESCRIPTION:,} characters.")
    # A JSON string is also YAML, so no description can add a field.
    name, description = (json.dumps(text, ensure_ascii=False) for text in (name, description))
    text = f"---\nname: {name}\ndescription: {description}\n---\n\n{body.strip()}\n"
    return {"SKILL.md": File(text.encode(errors="replace"))}


def combine(name: str, description: str, folders: Sequence[Path]) -> Tree:
    """The instructions follow one another, and each skill's other files get a folder."""
    skills = {skill.name: skill for skill in map(read_skill, folders)}
    if len(skills) < 2:
        raise ConfigError("A bundle takes two different skills or more.")
    tree: Tree = {}
    sections = []
    for part, skill in skills.items():
        content = read_content(skill.path.parent)
        files = {path: file for path, file in content.items() if not is_skill_file(path)}
        tree |= moved(files, part)
        note = f"\n\nPaths in this part are relative to the folder `{part}/`." if files else ""
        body = FOLDER.sub(rf"\g<0>/{part}", skill.body) if files else skill.body
        sections.append(f"# {part}\n\n{skill.description}{note}\n\n{body.strip()}")
    description = description or f"Combines {', '.join(skills)}."[:_LONGEST_DESCRIPTION]
    return tree | compose(name, description, "\n\n".join(sections))
