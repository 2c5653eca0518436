"""Several workers on one real PostgreSQL."""

import signal
import time
from collections import Counter
from contextlib import closing

import pytest

from generalist.conformance import Call, Reply
from generalist.gateway import JobRequest, Jobs, SessionSettings

pytestmark = [pytest.mark.integration, pytest.mark.timeout(300)]
JOBS = 200


def test_no_job_is_lost_or_doubled_when_one_of_two_workers_is_killed(user, postgresql, until):
    user.configure('[agent]\nprovider = "local"\nmodel = "m"\ncode_mode = false')
    effects = user.project / "effects"
    gate = user.project / "gate"

    def model(request):
        messages = request.body["messages"]
        if messages[-1]["role"] == "tool":
            return "Done."
        [number] = filter(str.isdigit, request.prompts)
        # Every slot of both workers fills with these, each past its side effect.
        wait = f"; until [ -e {gate} ]; do sleep 0.05; done" * (50 <= int(number) < 58)
        return Reply("", [Call("bash", {"command": f"echo {number} >> {effects}{wait}"})])

    def done():
        return Counter(effects.read_text().split() if effects.exists() else ())

    user.server.play(*[model] * (2 * JOBS))
    with closing(Jobs(user.home, postgresql.url)) as jobs, (user.home / "log").open("w") as log:
        for number in range(JOBS):
            folder = user.project / str(number)  # Jobs in one folder would take turns.
            folder.mkdir()
            jobs.submit(JobRequest(str(number), folder, SessionSettings(policy="yolo")))
        env = {"GENERALIST_JOBS_URL": postgresql.url}
        killed, spared = (user.start("jobs", "worker", env=env, stderr=log) for _ in range(2))
        until(lambda: done().keys() >= set(map(str, range(50, 58))), 200)
        killed.kill()
        killed.wait()
        gate.touch()
        until(lambda: not jobs.list(unfinished=True), 200)
        ended = jobs.list()

    assert done() == Counter(map(str, range(JOBS)))
    assert Counter(job.state for job in ended) == {"done": JOBS - 4, "interrupted": 4}
    by_worker = Counter((int(job.worker.split(":")[1]), job.state) for job in ended)
    assert by_worker[killed.pid, "interrupted"] == 4
    assert by_worker[killed.pid, "done"] > 0 < by_worker[spared.pid, "done"]
    spared.terminate()
    assert spared.wait() == 0


def test_cards_schedules_and_cancelling_work_there_too(operator, postgresql, script, until):
    operator.env["GENERALIST_JOBS_URL"] = postgresql.url
    operator.server.play(
        script("import os; print(os.environ)"), "A \0 NUL.", Reply("…", stall_after=1)
    )
    operator.main("kanban", "add", piped="é \\u0000".encode())
    operator.main("kanban", "run", "1", "--policy", "yolo")
    assert operator.json("kanban", "show", "1")["state"] == "queued"

    operator.start("jobs", "worker")
    until(lambda: operator.json("kanban", "show", "1")["answer"] == "A \0 NUL.")
    assert "GENERALIST_JOBS_URL" not in str(operator.sent)

    id = operator.json("jobs", "submit", "stall", "--policy", "yolo")["id"]
    operator.server.wait_for_requests(3)
    operator.main("jobs", "cancel", id)
    operator.server.wait_for_hangup()
    added = operator.json("cron", "add", "@yearly", "x")
    assert operator.json("cron") == [added]


def test_a_restart_of_the_database_interrupts_nothing(operator, postgresql):
    operator.env["GENERALIST_JOBS_URL"] = postgresql.url
    operator.server.play(Reply("Survived.", stall_after=1))
    id = operator.json("jobs", "submit", "go", "--policy", "yolo")["id"]
    busy = operator.start("jobs", "worker")
    operator.server.wait_for_requests(1)
    assert b"is ready" in operator.start("jobs", "worker").stderr.readline()

    busy.send_signal(signal.SIGSTOP)  # so that the other is sure to be back first
    postgresql.stop()
    postgresql.start()
    time.sleep(2)
    busy.send_signal(signal.SIGCONT)
    operator.server.release()

    assert operator.json("jobs", "show", id, "--wait")["answer"] == "Survived."
