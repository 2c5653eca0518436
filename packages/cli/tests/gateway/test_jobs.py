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


def submit(operator, *words):
    return operator.main("jobs", "submit", *words).stdout.strip()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def hanging(operator, script, until, *flags):
    operator.server.play(script(HANG))
    id = submit(operator, "hang", *YOLO, *flags)
    ran = operator.project / "ran"
    return id, int(until(lambda: ran.exists() and ran.read_text()))


def test_a_job_is_done_in_the_background_and_kept(operator, script):
    operator.server.play(script("tools.write_file('out', 'é')"), "Wrote \x1b[2J it.")
    (operator.project / "AGENTS.md").write_text("PROJECT-RULES")
    id = submit(operator, "write @out, 好", *YOLO)

    shown = operator.main("jobs", "show", id[:5].upper(), "--wait")

    assert (shown.returncode, (operator.project / "out").read_text()) == (0, "é")
    assert "Wrote" in shown.stdout
    assert "PROJECT-RULES" in operator.sent["messages"][0]["content"]
    assert "\x1b" not in shown.stdout
    [job] = operator.json("jobs")
    assert (job["id"], job["state"], job["prompt"]) == (id, "done", "write @out, 好")
    assert "write @out" in operator.main("sessions", "export", job["conversation"]).stdout
    assert operator.main("jobs", "cancel", id).returncode == 1
    assert (operator.home / ".generalist/jobs/jobs.sqlite").stat().st_mode & 0o777 == 0o600


def test_waiting_ends_as_run_would(operator, script):
    operator.server.play(
        "Four.", script("open('x', 'w')"), Failure(401, "Bad key"), Reply("…", stall_after=1)
    )

    def wait(*flags):
        return operator.main("jobs", "submit", "go", "--wait", *flags, piped=b"more")

    assert wait(*YOLO).stdout == "Four.\n"
    assert operator.prompts == ["go\n\nmore"]
    denied = wait("--policy", "standard")
    assert (denied.returncode, "call to python" in denied.stderr) == (3, True)
    assert not (operator.project / "x").exists()
    assert wait(*YOLO).returncode == 1
    late = wait(*YOLO, "--timeout", "1")
    assert (late.returncode, "time limit of 1 s" in late.stderr) == (3, True)


def test_cancelling_ends_what_a_job_started(operator, script, until):
    id, kernel = hanging(operator, script, until)
    assert operator.main("jobs", "cancel", id).returncode == 0
    until(lambda: is_gone(kernel))
    assert operator.json("jobs", "show", id)["state"] == "cancelled"


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_job_whose_worker_ends_is_interrupted_and_the_next_is_done(
    operator, script, until, ending
):
    operator.configure('[agent]\nprovider = "local"\nmodel = "m"\n[jobs]\nconcurrency = 1')
    id, kernel = hanging(operator, script, until)
    operator.server.play("Second.", "Taken up.")
    second = submit(operator, "next", *YOLO)
    worker = operator.worker()

    os.kill(worker, ending)
    until(lambda: is_gone(worker) and is_gone(kernel))

    job = operator.json("jobs", "show", id)
    assert job["state"] == "interrupted"
    assert operator.json("jobs", "show", second, "--wait")["answer"] == "Second."
    assert operator.main("run", "--resume", job["conversation"], "go on").stdout == "Taken up.\n"
    assert len((operator.project / "ran").read_text().split()) == 1


def test_a_worker_with_a_policy_denies_a_job_that_has_more(operator):
    worker = operator.start("jobs", "worker", "--policy", "scoped")
    assert b"is ready" in worker.stderr.readline()
    assert "already has a worker" in operator.main("jobs", "worker").stderr

    job = operator.json("jobs", "submit", "go", "--wait", *YOLO)

    assert (job["state"], operator.server.requests) == ("denied", [])
    worker.terminate()
    assert operator.finish(worker).returncode == 0


def test_a_waiting_job_gains_nothing_from_a_later_change_of_rules(operator, script, until):
    model = '[agent]\nprovider = "local"\nmodel = "m"\n[jobs]\nconcurrency = 1\n'
    operator.configure(f'{model}[policy]\nallow = ["python"]')
    first, _ = hanging(operator, script, until)
    operator.server.play(script("tools.write_file('x', '')"))
    id = submit(operator, "go", "--policy", "standard")

    operator.configure(f'{model}[policy]\nallow = ["python", "write_file"]')
    operator.main("jobs", "cancel", first)

    assert operator.json("jobs", "show", id, "--wait")["state"] == "denied"
    assert not (operator.project / "x").exists()


def test_a_job_has_its_makers_variables_and_no_secret_is_stored(operator, script, until):
    operator.env |= {"ONLY_FIRST": "1", "STAGE": "live"}
    hanging(operator, script, until)
    del operator.env["ONLY_FIRST"]
    elsewhere = operator.project / "other"  # In the same folder, it would wait for the first job.
    elsewhere.mkdir()
    code = "import os; print(os.getenv('STAGE'), os.getenv('ONLY_FIRST'))"
    with ScriptedServer(script(code), lambda sent: sent.body["messages"][-1]["content"]) as other:
        env = {"STAGE": "test", "OPENAI_BASE_URL": other.openai_url, "MY_TOKEN": "hunter2"}
        job = operator.json("jobs", "submit", "go", "--wait", *YOLO, env=env, cwd=elsewhere)
    assert " ".join(job["answer"].split()) == "test None [No project file changed.]"
    assert b"hunter2" not in b"".join(
        map(Path.read_bytes, operator.home.glob(".generalist/jobs/*"))
    )


def test_stopping_says_whether_there_was_a_worker(operator, until):
    operator.server.play("Done.")
    assert operator.json("jobs", "submit", "go", "--wait", *YOLO)["state"] == "done"
    worker = operator.worker()
    assert operator.main("jobs", "worker", "--stop").stdout == "The worker has stopped.\n"
    until(lambda: is_gone(worker))
    assert operator.main("jobs", "worker", "--stop").stdout == "No worker is running.\n"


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
def test_bad_usage_names_the_remedy(operator, words, remedy):
    result = operator.main("jobs", *words)
    assert (result.returncode, remedy in result.stderr) == (2, True)


def test_a_store_that_cannot_be_used_is_named_without_its_password(operator):
    url = {"GENERALIST_JOBS_URL": f"postgresql://me:hunter2-hunter2@127.0.0.1:{free_port()}/d"}
    result = operator.main("jobs", env=url)
    assert (result.returncode, "server is up" in result.stderr) == (1, True)
    assert "hunter2" not in result.stderr + json.dumps(operator.json("config", "show", env=url))


@pytest.mark.integration
def test_a_job_is_sandboxed_unless_its_maker_says_otherwise(operator, script):
    operator.configure('[agent]\nprovider = "local"\nmodel = "m"\n[policy]\nmode = "yolo"')
    outside = operator.project.parent / "outside"
    operator.server.play(script(f"open('inside', 'w'); open('{outside}', 'w')"), "Tried.")
    assert operator.json("jobs", "submit", "go", "--wait")["policy"] == "scoped"
    assert ((operator.project / "inside").exists(), outside.exists()) == (True, False)


@pytest.mark.integration
def test_a_job_goes_on_when_it_cannot_leave_the_sandbox(operator, script):
    operator.configure('[agent]\nprovider = "local"\nmodel = "m"')
    leave = script("tools.bash('true', outside=True)")
    operator.server.play(leave, "Did without.")
    assert operator.main("jobs", "submit", "go", "--wait").returncode == 0
    assert "Nobody can be asked" in str(operator.sent["messages"])

    operator.server.play(leave, script("tools.cron_list()"))
    denied = operator.main("jobs", "submit", "go", "--wait")
    assert denied.returncode == 3
    assert "A call to cron_list was denied" in denied.stdout + denied.stderr


def test_continue_passes_over_a_jobs_conversation_until_the_user_goes_on_with_it(operator):
    operator.server.play(*["Answered."] * 5)
    operator.main("run", "mine")
    job = operator.json("jobs", "submit", "the job's", "--wait", "--policy", "yolo")
    operator.main("run", "--continue", "more")
    assert operator.prompts == ["mine", "more"]

    operator.main("run", "--resume", job["conversation"], "taken up")
    operator.main("run", "--continue", "again")
    assert operator.prompts == ["the job's", "taken up", "again"]
