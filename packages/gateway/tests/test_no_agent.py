"""The gateway reaches a model, a tool or a permission only through a `Session`."""

import ast
from pathlib import Path

from generalist import gateway

BEHIND_THE_SESSION = {"Agent", "Gate", "Conversation", "agent", "_agent", "gate"}


def names_in(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name("acp"), "Agent"):
                pass  # This is the editor protocol's name for a server.
            case ast.Name(name) | ast.Attribute(attr=name) | ast.alias(name):
                yield name


def test_no_module_names_the_agent_or_the_gate():
    for path in Path(gateway.__file__).parent.rglob("*.py"):
        names = set(names_in(ast.parse(path.read_bytes())))
        assert not names & BEHIND_THE_SESSION, path
