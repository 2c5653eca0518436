"""A vendor is one record: these tests add one to a copy of the source, and change nothing else."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import generalist.providers
from generalist.conformance import Call, Failure, Reply, ScriptedServer

# Neither the variable's name nor the key's shape would be taken for a secret's by any other rule.
KEY = "plain-words-that-open-acme"
RECORD = """
    "acme": Vendor(
        "Acme",
        "https://api.acme.test/v1",
        "ACME_LOGIN",
        models=("gpt-4o",),
        dialect=Dialect(max_tokens_field="longest_reply"),
        price_id="openai",
        lookup="none",
    ),
"""
SCRIPT = "import os; print('inherited:', os.environ.get('ACME_LOGIN'), open('notes.txt').read())"
# The tools are imported first, so they cannot have learnt of the key at import.
LIBRARY = """
import asyncio, os
from generalist.tools import CodeMode
from generalist.core import Agent, AlwaysAllow, Gate, ProviderError, Usage
from generalist.providers import estimate_cost, open_provider

async def main():
    provider = open_provider(None, None, os.environ)
    print(provider.name, estimate_cost(provider.name, provider.model, Usage(1_000_000, 0)))
    async with Agent(provider, [CodeMode([])], gate=Gate(AlwaysAllow())) as agent:
        try:
            await agent.run("Go")
        except ProviderError as error:
            print(error)

asyncio.run(main())
"""


@pytest.fixture
def python_with_acme(tmp_path):
    copy = tmp_path / "source/generalist/providers"
    shutil.copytree(Path(generalist.providers.__file__).parent, copy)
    records = copy / "_vendors.py"
    records.write_text(records.read_text().replace("\nVENDORS = {", "\nVENDORS = {" + RECORD))
    project = tmp_path / "project"
    project.mkdir()

    def python(server, *arguments, notes=""):
        (project / "notes.txt").write_text(notes)
        variables = {"ACME_LOGIN": KEY, "ACME_BASE_URL": server.openai_url}
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=project,
            env=os.environ | variables | {"PYTHONPATH": str(tmp_path / "source")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return python


def running_the_script(request):
    (offered,) = request.body["tools"]
    return Reply(calls=[Call(offered["function"]["name"], {"code": SCRIPT})])


def test_the_program_uses_it_and_withholds_and_masks_its_key(python_with_acme):
    program = Path(sys.executable).with_name("generalist")
    with ScriptedServer(running_the_script, "Done.", api_key=KEY) as server:
        options = ("--provider", "acme", "--policy", "yolo", "--max-tokens", "99")
        python_with_acme(server, program, "run", *options, "Go", notes=f"It is {KEY}.")
    assert server.requests[0].body["longest_reply"] == 99
    assert b"inherited: None It is [redacted]." in server.requests[1].raw


def test_a_library_user_gets_it_with_its_key_withheld_and_masked_in_errors(python_with_acme):
    refusal = Failure(401, f"The key {KEY} has expired")
    with ScriptedServer(running_the_script, refusal, api_key=KEY) as server:
        printed = python_with_acme(server, "-c", LIBRARY)
    assert printed.startswith("acme 2.5\n")
    assert b"inherited: None" in server.requests[1].raw
    assert "The key [redacted] has expired" in printed
