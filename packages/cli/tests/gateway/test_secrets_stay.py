"""Planted secrets reach no request, journal, job store or log, through the real command."""

import pytest

from generalist.conformance import Call, Reply

# Every planted value holds this, so that one search also finds a part of any of them.
MARK = "Zq7planted"
TOKEN = "ghp" + "_" + MARK + "4tk0" * 7
FILES = {
    ".env": (
        "PORT=8000\n"
        f"export DB_PASSWORD='{MARK} #1 \"quoted\"'\n"
        f"DATABASE_URL=postgres://app:{MARK}%402@db/app # the live one\n"
        f'SIGNING_KEY="{MARK}-line-3\n{MARK}-line-4"\n'
        f"# OLD_TOKEN={MARK}-old-5\n"
    ),
    "services/api/.env.production": f'BILLING_SECRET = "{MARK}-nested-6"\r\n',
    ".env.example": "DB_PASSWORD=put-the-real-one-in\n",
    "deploy.py": f"remote = '{TOKEN}'\nbilling = '{MARK}-nested-6'\n",
    "AGENTS.md": f"Log in with {MARK}-nested-6.\n",
}
EXPORTED = {
    "GITHUB_PAT": f"{MARK}-pat-7",
    "DB_PASSWD": f"{MARK}-passwd-8",
    "ALIAS": f"{MARK}-old-5",
}
READ_ALL = f"""
import os
for name in {list(FILES)}:
    print(tools.read_file(name, line_numbers=True), repr(open(name).read()))
print(tools.bash('env; cat .env deploy.py'), os.environ)
print('programs read it:', 'Zq7' + 'planted-nested-6' in open('deploy.py').read())
"""
FLOOD = "print(open('.env').read() * 3000)"
ALLOW = '[policy]\nallow = ["python", "bash", "subagent"]\n'
LOCAL = '[agent]\nprovider = "local"\nmodel = "m"\n'
POLICIES = ["standard", "yolo", pytest.param("scoped", marks=pytest.mark.integration)]


@pytest.fixture
def owner(operator, tmp_path):
    for name, text in FILES.items():
        (operator.project / name).parent.mkdir(parents=True, exist_ok=True)
        (operator.project / name).write_text(text)
    (tmp_path / "tmp").mkdir()
    operator.env |= EXPORTED | {"TMPDIR": str(tmp_path / "tmp")}
    operator.configure(LOCAL + ALLOW)
    yield operator
    assert operator.server.requests
    for request in operator.server.requests:
        assert MARK.encode() not in request.raw
    for folder in (operator.home, tmp_path / "tmp"):
        # Snapshots hold the project's own files, so that undo can put them back.
        files = (p for p in folder.rglob("*") if p.is_file() and "checkpoints" not in p.parts)
        assert [path for path in files if MARK.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("policy", POLICIES)
def test_a_run_with_attachments_cut_output_and_a_subagent(owner, server, script, policy):
    delegate = "print(tools.subagent('Look at ' + open('deploy.py').read()))"
    server.play(
        *(script(READ_ALL), script(FLOOD), script(delegate), script(READ_ALL), "Seen.", "Done.")
    )
    prompt = f"Use {TOKEN} with @.env and @deploy.py"
    trajectory = ("--record-trajectory", owner.home / "trajectory.jsonl")
    done = owner.run("run", "--policy", policy, *trajectory, prompt, piped=FILES[".env"].encode())

    assert (done.returncode, len(server.requests)) == (0, 6)
    assert MARK not in done.stdout + done.stderr
    seen = server.requests[1].printed
    for kept in ("PORT=8000", "put-the-real-one-in", "app:[redacted]@db", "programs read it: True"):
        assert kept in seen
    assert "All of it is in" in server.requests[2].printed


@pytest.mark.parametrize("policy", POLICIES)
def test_line_mode_with_commands_and_a_compaction(owner, server, script, policy):
    server.play(script(READ_ALL), "Seen.", "Again.", "A summary.", "Done.")
    lines = [
        "/memory resume",
        "!cat .env services/api/.env.production",
        f"!echo {TOKEN} > typed.txt",
        f"Read @deploy.py, and note {MARK}-nested-6",
        "Once more",
        "/compact",
        "Go on",
    ]
    typed = "\n".join(lines).encode()
    done = owner.run("--policy", policy, piped=typed, program="generalist-repl")

    assert (done.returncode, len(server.requests)) == (0, 5)
    assert (owner.project / "typed.txt").read_text() == f"{TOKEN}\n"


@pytest.mark.parametrize("policy", ["yolo", POLICIES[2]])
def test_a_job(owner, server, script, policy):
    server.play(script(READ_ALL), "Done.")
    owner.run("kanban", "add", f"Rotate {TOKEN}")
    job = owner.json("jobs", "submit", f"Use {MARK}-nested-6", "--wait", "--policy", policy)

    assert job["state"] == "done"
    assert "programs read it: True" in server.requests[1].printed


def test_tools_that_are_called_directly_and_files_outside_the_project(owner, server, tmp_path):
    (tmp_path / "other.env").write_text(f"MAIL_PASS={MARK}-outside-9\n")
    owner.configure(LOCAL + "code_mode = false\n")
    calls = [Call("read_file", {"path": path}) for path in (".env", "../other.env")]
    server.play(Reply(calls=[*calls, Call("grep", {"pattern": "Zq7"})]), "Done.")
    assert owner.run("run", "--policy", "yolo", "Go").returncode == 0
    assert b"MAIL_PASS=[redacted]" in server.requests[1].raw


def test_dotenv_files_that_come_and_change_during_a_session(owner, server, script):
    def edit_as_the_user(request):
        (owner.project / "late/deep").mkdir(parents=True)
        (owner.project / "late/deep/.env").write_text(f"LATE_TOKEN={MARK}-late-10\n")
        (owner.project / ".env").write_text(f"DB_PASSWORD={MARK}-changed-11\n")
        return script("print(tools.bash('cat late/*/.e* .e*'))")

    make = (
        "import os; os.mkdir('made'); key = 'Zq7' + 'planted-made-12'\n"
        "open('made/.e' + 'nv', 'w').write(f'APP_KEY={key}'); print(key)"
    )
    server.play(script("print(1)"), edit_as_the_user, script(make), "Done.")
    assert owner.run("run", "--policy", "yolo", "Go").returncode == 0
    assert "LATE_TOKEN=[redacted]" in server.requests[2].printed
    assert server.requests[3].printed.startswith("[redacted]")
