"""Each public name is a promise. Adding one means adding its line here; none may be removed."""

import importlib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def public_names():
    for package in sorted(ROOT.glob("packages/*/src/generalist/*/__init__.py")):
        module = importlib.import_module(f"generalist.{package.parent.name}")
        yield from (
            f"{package.parent.name}.{name}" for name in module.__all__ if hasattr(module, name)
        )


def test_the_public_names_are_those_that_were_promised():
    assert sorted(public_names()) == (ROOT / "tests" / "public_names.txt").read_text().split()
