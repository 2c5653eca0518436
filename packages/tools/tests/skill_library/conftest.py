import pytest

from generalist.tools import Surroundings
from generalist.tools._internal import SkillLibrary, Skills, SkillSettings


class Owner:
    """Somebody with a profile, who makes sources in a folder beside it."""

    def __init__(self, root):
        self.root, self.profile, self.said = root, root / "profile", []
        self.folder = self.profile / "skills"
        self.library = SkillLibrary(self.profile, self.folder, self.said.append)
        self.surroundings = Surroundings(root, self.profile, root / "scope")

    @staticmethod
    def text(name, body="Do it well."):
        return f"---\nname: {name}\ndescription: For {name}.\n---\n{body}\n"

    def make(self, files, folder="source"):
        for name, content in files.items():
            path = self.root / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.root / folder

    def install(self, source, ref="", path="", **overrides):
        self.library.install(self.library.source(str(source), ref, path), **overrides)

    def add(self, name, body="Do it well.", **overrides):
        self.install(self.make({"SKILL.md": self.text(name, body)}, name), **overrides)

    def in_force(self, origin="profile"):
        entries = Skills(self.surroundings, self.root, SkillSettings()).catalogue().listed
        return {name: each.skill.body for name, each in entries.items() if each.origin == origin}

    def files(self):
        paths = (p for p in self.folder.rglob("*") if p.is_file() and p.name != ".installed.json")
        return sorted(str(path.relative_to(self.folder)) for path in paths)


@pytest.fixture
def owner(tmp_path):
    return Owner(tmp_path)
