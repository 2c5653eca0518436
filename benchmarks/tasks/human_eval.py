"""HumanEval's programming problems, each as a file to complete and a test that fails."""

import gzip
import json
import random
import shlex
import zipfile

from ..trial import TrialFailed
from .checks import Runs
from .downloads import Release
from .task import HUMAN_EVAL, Task

WHEEL = Release(
    "human-eval",
    "1.0.3",
    "b4e2844c8655a2db4780f6092834cb6ab15c130c56ba0516b15028ccc413dbce",
    wheel=True,
)
SEED = 0


def sample(count: int) -> list[Task]:
    """The same problems in every run. A larger sample starts with the smaller one."""
    with zipfile.ZipFile(WHEEL.fetch()) as wheel:
        lines = gzip.decompress(wheel.read("human_eval/data/HumanEval.jsonl.gz")).splitlines()
    if count > len(lines):
        raise TrialFailed(f"HumanEval has only {len(lines)} problems. Ask for fewer.")
    random.Random(SEED).shuffle(lines)
    return [_task(json.loads(line)) for line in lines[:count]]


def _task(problem: dict[str, str]) -> Task:
    function = problem["entry_point"]
    # Some tests also call other functions of the problem's file.
    test = (
        f"from solution import *\n\n{problem['test'].strip()}\n\n\n"
        f"def test_solution():\n    check({function})\n"
    )
    solved = problem["prompt"] + problem["canonical_solution"]
    return Task(
        name=f"human-eval-{problem['task_id'].rpartition('/')[2]}",
        kind=HUMAN_EVAL,
        prompt=f"Implement {function} in solution.py, so that test_solution.py passes with pytest.",
        files={
            "solution.py": problem["prompt"] + "    raise NotImplementedError\n",
            "test_solution.py": test,
        },
        checks=[Runs(f"{test}\ntest_solution()")],
        solution=f"printf %s {shlex.quote(solved)} > solution.py",
    )
