"""Rules of style that ruff has no check for."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent


def is_parallel_assignment(node):
    if not isinstance(node, ast.Assign):
        return False
    pairs_up = isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)
    return pairs_up or len(node.targets) > 1


def test_each_assignment_has_a_line_of_its_own():
    sources = sorted(ROOT.glob("packages/*/src/**/*.py"))
    assert sources
    found = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in sources
        for node in ast.walk(ast.parse(path.read_bytes()))
        if is_parallel_assignment(node)
    ]
    assert found == []
