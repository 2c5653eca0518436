"""`generalist jobs`, with real workers on SQLite."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from chat_platforms import free_port
from generalist.conformance import Failure, Reply, ScriptedServer

YOLO = ("--policy", "yolo")
HANG = "import os, time; print(os.getpid(), file=open('ran', 'a'), flush=True); time.sleep(100)"


def submit(boss, *words):
    return boss.run("jobs", "submit", *words).stdout.strip()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def hanging(boss, script, until, *flags):
    boss.server.play(script(HANG))
    id, ran = submit(boss, "hang", *YOLO, *flags), boss.project / "ran"
    return id, int(until(lambda: ran.exists() and ran.read_text()))


def test_a_job_is_done_in_the_background_and_kept(boss, script):
    boss.server.play(script("tools.write_file('out', 'é')"), "Wrote \x1b[2J it.")
    id = submit(boss, "write @out, 好", *YOLO)

    shown = boss.run("jobs", "show", id[:5].upper(), "--wait")

    assert (shown.returncode, (boss.project / "out").read_text()) == (0, "é")
    assert "Wrote" in shown.stdout
    assert "\x1b" not in shown.stdout
    [job] = boss.json("jobs")
    assert (job["id"], job["state"], job["prompt"]) == (id, "done", "write @out, 好")
    assert "write @out" in boss.run("sessions", "export", job["conversation"]).stdout
    assert boss.run("jobs", "cancel", id).returncode == 1
    assert (boss.home / ".generalist/jobs/jobs.sqlite").stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_waiting_ends_as_run_would(boss, script):
    boss.server.play(
        "Four.", script("open('x', 'w')"), Failure(401, "Bad key"), Reply("…", stall_after=1)
    )

    def wait(*flags):
        return boss.run("jobs", "submit", "go", "--wait", *flags, piped=b"more")

    assert wait(*YOLO).stdout == "Four.\n"
    assert boss.prompts == ["go\n\nmore"]
    denied = wait("--policy", "standard")
    assert (denied.returncode, "call to python" in denied.stderr) == (3, True)
    assert not (boss.project / "x").exists()
    assert wait(*YOLO).returncode == 1
    late = wait(*YOLO, "--timeout", "1")
    assert (late.returncode, "time limit of 1 s" in late.stderr) == (3, True)


@pytest.mark.slow
def test_cancelling_ends_what_a_job_started(boss, script, until):
    id, kernel = hanging(boss, script, until)
    assert boss.run("jobs", "cancel", id).returncode == 0
    until(lambda: is_gone(kernel))
    assert boss.json("jobs", "show", id)["state"] == "cancelled"


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.slow
def test_a_job_whose_worker_ends_is_interrupted_and_the_next_is_done(boss, script, until, ending):
    boss.configure('[agent]\nprovider = "local"\nmodel = "m"\n[jobs]\nconcurrency = 1')
    id, kernel = hanging(boss, script, until)
    boss.server.play("Second.", "Taken up.")
    second, worker = submit(boss, "next", *YOLO), boss.worker()

    os.kill(worker, ending)
    until(lambda: is_gone(worker) and is_gone(kernel))

    job = boss.json("jobs", "show", id)
    assert job["state"] == "interrupted"
    assert boss.json("jobs", "show", second, "--wait")["answer"] == "Second."
    assert boss.run("run", "--resume", job["conversation"], "go on").stdout == "Taken up.\n"
    assert len((boss.project / "ran").read_text().split()) == 1


def test_a_worker_with_a_policy_denies_a_job_that_has_more(boss):
    worker = boss.start("jobs", "worker", "--policy", "scoped")
    assert b"is ready" in worker.stderr.readline()
    assert "already has a worker" in boss.run("jobs", "worker").stderr

    job = boss.json("jobs", "submit", "go", "--wait", *YOLO)

    assert (job["state"], boss.server.requests) == ("denied", [])
    worker.terminate()
    assert boss.finish(worker).returncode == 0


def test_a_waiting_job_gains_nothing_from_a_later_change_of_rules(boss, script, until):
    model = '[agent]\nprovider = "local"\nmodel = "m"\n[jobs]\nconcurrency = 1\n'
    boss.configure(f'{model}[policy]\nallow = ["python"]')
    first, _ = hanging(boss, script, until)
    boss.server.play(script("tools.write_file('x', '')"))
    id = submit(boss, "go", "--policy", "standard")

    boss.configure(f'{model}[policy]\nallow = ["python", "write_file"]')
    boss.run("jobs", "cancel", first)

    assert boss.json("jobs", "show", id, "--wait")["state"] == "denied"
    assert not (boss.project / "x").exists()


@pytest.mark.slow
def test_a_job_has_its_makers_variables_and_no_secret_is_stored(boss, script, until):
    boss.env |= {"ONLY_FIRST": "1", "STAGE": "live"}
    hanging(boss, script, until)
    del boss.env["ONLY_FIRST"]
    code = "import os; print(os.getenv('STAGE'), os.getenv('ONLY_FIRST'))"
    with ScriptedServer(script(code), lambda sent: sent.body["messages"][-1]["content"]) as other:
        env = {"STAGE": "test", "OPENAI_BASE_URL": other.openai_url, "MY_TOKEN": "hunter2"}
        job = boss.json("jobs", "submit", "go", "--wait", *YOLO, env=env)
    assert " ".join(job["answer"].split()) == "test None [No project file changed.]"
    assert b"hunter2" not in b"".join(map(Path.read_bytes, boss.home.glob(".generalist/jobs/*")))


@pytest.mark.slow
def test_a_background_worker_leaves_when_there_is_nothing_to_do(boss, until):
    boss.server.play("Done.")
    assert boss.json("jobs", "submit", "go", "--wait", *YOLO)["state"] == "done"
    worker = boss.worker()
    until(lambda: is_gone(worker))
    assert boss.run("jobs", "worker", "--stop").stdout == "No worker is running.\n"


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["submit"], 'generalist jobs submit "the task"'),
        (["submit", "go", "-c"], "Leave out --continue"),
        (["show"], "Give one job's id"),
        (["show", "%"], "There is no job '%'"),
        (["cancel", "nope"], "generalist jobs list"),
    ],
)
def test_bad_usage_names_the_remedy(boss, words, remedy):
    result = boss.run("jobs", *words)
    assert (result.returncode, remedy in result.stderr) == (2, True)


def test_a_store_that_cannot_be_used_is_named_without_its_password(boss):
    url = {"GENERALIST_JOBS_URL": f"postgresql://me:hunter2-hunter2@127.0.0.1:{free_port()}/d"}
    result = boss.run("jobs", env=url)
    assert (result.returncode, "server is up" in result.stderr) == (1, True)
    assert "hunter2" not in result.stderr + json.dumps(boss.json("config", "show", env=url))


@pytest.mark.integration
def test_a_job_is_sandboxed_unless_its_maker_says_otherwise(boss, script):
    boss.configure('[agent]\nprovider = "local"\nmodel = "m"\n[policy]\nmode = "yolo"')
    outside = boss.project.parent / "outside"
    boss.server.play(script(f"open('inside', 'w'); open('{outside}', 'w')"), "Tried.")
    assert boss.json("jobs", "submit", "go", "--wait")["policy"] == "scoped"
    assert ((boss.project / "inside").exists(), outside.exists()) == (True, False)


def test_continue_passes_over_a_jobs_conversation_until_the_user_goes_on_with_it(boss):
    boss.server.play(*["Answered."] * 5)
    boss.run("run", "mine")
    job = boss.json("jobs", "submit", "the job's", "--wait", "--policy", "yolo")
    boss.run("run", "--continue", "more")
    assert boss.prompts == ["mine", "more"]

    boss.run("run", "--resume", job["conversation"], "taken up")
    boss.run("run", "--continue", "again")
    assert boss.prompts == ["the job's", "taken up", "again"]
