"""Skills as trees of files: finding them in a source, and making new ones."""

import json
import posixpath
import re
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path
from textwrap import dedent

from generalist.core import ConfigError
from generalist.core._internal import lazy_regex
from generalist.host.files import user_text
from generalist.tools._custom.instruction_files import FrontMatter, slug
from generalist.tools._custom.skill_library.tree import (
    Tree,
    TreeFile,
    moved_into,
    read_content,
    write_tree,
)
from generalist.tools._custom.skills.placeholders import FOLDER_PLACEHOLDER
from generalist.tools._custom.skills.reading import read_skill

_MOST_SKILLS = 1000
_FRONT_MATTER = lazy_regex(r"(?sm)\s*---+[ \t]*\n(.*?)^(?:---+|\.\.\.)[ \t]*$\n?")

_LONGEST_DESCRIPTION = 1024


def split(tree: Tree) -> dict[str, Tree]:
    """Each skill's files, by its folder. A skill inside another is part of the outer one."""
    folders = {posixpath.dirname(path) for path in tree if is_skill_file(posixpath.basename(path))}
    if len(folders) > _MOST_SKILLS:
        raise ConfigError(f"A source may hold {_MOST_SKILLS:,} skills. Pick a folder with --path.")
    skills: dict[str, Tree] = {}
    for path, file in sorted(tree.items()):
        parts = path.split("/")
        for depth in range(len(parts)):
            folder = "/".join(parts[:depth])
            if folder in folders:
                skills.setdefault(folder, {})["/".join(parts[depth:])] = file
                break
    return skills


def is_skill_file(name: str) -> bool:
    return name.lower() == "skill.md"


def with_key(file: TreeFile, key: str, value: str | bool, *, is_toml: bool = False) -> TreeFile:
    """The file with one key of its front matter, or of its TOML, set to `value`."""
    text = user_text(file.data)
    written = json.dumps(value, ensure_ascii=False)
    if is_toml:
        line = f"{key} = {written}\n"
        if key in tomllib.loads(text):
            text = re.sub(rf"(?m)^{key}\s*=.*\n?", "", text, count=1)
        return file._replace(data=(line + text).encode())
    head = ""
    found = _FRONT_MATTER.match(text)
    if FrontMatter(text).body != text.strip() and found and ":" in found[1]:
        head = re.sub(rf"(?im)^[\"']?{key}[\"']?\s*:.*\n(?:[ \t].*\n)*", "", dedent(found[1]))
        text = text[found.end() :]
    return file._replace(data=f"---\n{key}: {written}\n{head}---\n{text}".encode())


def name_of(tree: Tree, fallback: str) -> str:
    """The name that the agent would know this skill by. `fallback` is its folder's name.

    The SKILL.md is written out and read by the agent's own reader, which raises `ConfigError`.
    """
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, slug(fallback) or "skill")
        write_tree({path: file for path, file in tree.items() if is_skill_file(path)}, folder)
        try:
            return read_skill(folder).name
        except ConfigError as error:
            raise ConfigError(str(error).replace(f"{folder}/", "").replace(temporary, "")) from None


def compose(name: str, description: str, body: str) -> Tree:
    """A skill that has only a SKILL.md."""
    description = " ".join(description.split())
    if not 0 < len(description) <= _LONGEST_DESCRIPTION:
        raise ConfigError(f"A description takes 1 to {_LONGEST_DESCRIPTION:,} characters.")
    # A JSON string is also a YAML string, so no description can add a field.
    quoted_name = json.dumps(name, ensure_ascii=False)
    quoted_description = json.dumps(description, ensure_ascii=False)
    text = f"---\nname: {quoted_name}\ndescription: {quoted_description}\n---\n\n{body.strip()}\n"
    return {"SKILL.md": TreeFile(text.encode(errors="replace"))}


def combine(name: str, description: str, folders: Sequence[Path]) -> Tree:
    """One skill made of several. Their instructions follow one another in its SKILL.md.

    Each part's other files go into a folder that is named after it.
    """
    skills = {skill.name: skill for skill in map(read_skill, folders)}
    if len(skills) < 2:
        raise ConfigError("A bundle takes two different skills or more.")
    tree: Tree = {}
    sections = []
    for part, skill in skills.items():
        content = read_content(skill.path.parent)
        files = {path: file for path, file in content.items() if not is_skill_file(path)}
        tree |= moved_into(files, part)
        note = ""
        body = skill.body
        if files:
            note = f"\n\nPaths in this part are relative to the folder `{part}/`."
            body = FOLDER_PLACEHOLDER.sub(rf"\g<0>/{part}", body)
        sections.append(f"# {part}\n\n{skill.description}{note}\n\n{body.strip()}")
    description = description or f"Combines {', '.join(skills)}."[:_LONGEST_DESCRIPTION]
    return tree | compose(name, description, "\n\n".join(sections))
