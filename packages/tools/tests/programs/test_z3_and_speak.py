import shutil
import wave

import psutil
import pytest

from generalist.core import ToolError
from generalist.tools import Surroundings
from generalist.tools._internal import Programs

FACTORING = """
(declare-const a (_ BitVec {0})) (declare-const b (_ BitVec {0}))
(assert (= (bvmul ((_ zero_extend {0}) a) ((_ zero_extend {0}) b))
           ((_ zero_extend {0}) (_ bv170141183460469231731687303715884105727 {0}))))
(assert (bvugt a (_ bv1 {0}))) (assert (bvugt b (_ bv1 {0}))) (check-sat)
"""


async def test_z3_answers(call):
    problem = "(declare-const x Int) (assert (= (* x x) 49)) (assert {}) (check-sat) (get-model)"
    solved = await call("z3", smtlib=problem.format("(> x 0)"))
    assert solved.startswith("sat")
    assert "7)" in solved
    assert (await call("z3", smtlib=problem.format("(> x 9)"))).startswith("unsat")


async def test_z3_is_ended_at_the_timeout(call):
    with pytest.raises(ToolError, match=r"no answer after 0\.2 s"):
        await call("z3", smtlib=FACTORING.format(128), timeout=0.2)
    assert "z3" not in [child.name() for child in psutil.Process().children()]


async def test_z3_is_held_to_its_memory(call):
    with pytest.raises(ToolError, match="over 32 MB"):
        await call("z3", smtlib=FACTORING.format(1024), memory_mb=32)


@pytest.mark.parametrize(
    ("smtlib", "error"),
    [
        ("(assert y) (check-sat)", "unknown constant y"),
        ('( ; comment\n include "a")', "uses no files"),
        ('(set-option :regular-output-channel "a")', "uses no files"),
        ("(set-option :memory_max_size 0)", "keeps its limits"),
    ],
)
async def test_z3_refuses(call, smtlib, error):
    with pytest.raises(ToolError, match=error):
        await call("z3", smtlib=smtlib)


def test_what_is_missing_is_named_and_not_offered(tmp_path):
    programs = Programs(Surroundings(tmp_path, tmp_path, tmp_path, {"PATH": str(tmp_path)}))
    assert [tool.spec.name for tool in programs.tools()] == ["z3"]
    assert list(programs.unavailable()) == ["git_status", "git_diff", "git_log", "speak"]
    assert "apt install espeak-ng" in programs.unavailable()["speak"]


async def test_a_speech_program_that_fails_is_reported(call, script):
    script("say", "echo 'error: no sound card'")
    with pytest.raises(ToolError, match="no sound card"):
        await call("speak", text="Hello")


@pytest.mark.integration
async def test_espeak_says_a_text_that_looks_like_an_option(call, script, tmp_path):
    script("say", f'exec {shutil.which("espeak-ng")} -w {tmp_path}/sound.wav "$@"')
    assert await call("speak", text="--version") == "Spoken."
    with wave.open(str(tmp_path / "sound.wav")) as sound:
        assert sound.getnframes() > 5_000
