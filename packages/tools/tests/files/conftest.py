import asyncio
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from generalist.tools import builtin_tools


class Project:
    """A folder, with the built-in tools as plain methods."""

    def __init__(self, root):
        self.root = root
        self.tools = {tool.spec.name: tool for tool in builtin_tools(root)}
        for name, tool in self.tools.items():
            setattr(self, name, partial(self._call, tool))

    def _call(self, tool, *values, **keywords):
        """Run a tool. What it remarks is left in `remarks`."""
        self.remarks = []
        arguments = dict(zip(tool.spec.parameters["properties"], values, strict=False))
        context = SimpleNamespace(remark=self.remarks.append)
        return asyncio.run(tool.run(arguments | keywords, context))

    def __truediv__(self, name):
        return self.root / name

    def put(self, name, content=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def shared_project(tmp_path_factory):
    """For property tests, whose examples each overwrite the same file."""
    return Project(tmp_path_factory.mktemp("shared"))


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    base = tmp_path_factory.mktemp("projects")
    return lambda: Project(Path(tempfile.mkdtemp(dir=base)))
