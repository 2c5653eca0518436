"""A real model does a real task through the real command."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.live

GENERALIST = Path(sysconfig.get_path("scripts"), "generalist")
TASK = "Use Python to create a file named hello.txt that contains the text: hello world"


def test_the_model_writes_and_runs_a_script_that_creates_a_file(ollama, tmp_path):
    options = ["--local", "smollm2-1.7b-tools", "--tool-format", "fenced", "--policy", "yolo"]

    done = subprocess.run(
        [GENERALIST, "run", *options, TASK],
        cwd=tmp_path,
        env=os.environ | {"OPENAI_BASE_URL": f"{ollama.url}/v1"},
        stdin=subprocess.DEVNULL,
    )

    assert done.returncode == 0
    assert (tmp_path / "hello.txt").read_text().strip() == "hello world"


def test_the_embedded_model_does_the_same_with_no_set_up(tmp_path):
    options = ["--embedded", "--model", "HuggingFaceTB/SmolLM2-1.7B-Instruct", "--policy", "yolo"]

    done = subprocess.run(
        [GENERALIST, "run", *options, TASK], cwd=tmp_path, stdin=subprocess.DEVNULL
    )

    assert done.returncode == 0
    assert (tmp_path / "hello.txt").read_text().strip() == "hello world"
