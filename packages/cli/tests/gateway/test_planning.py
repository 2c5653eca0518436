"""`generalist cron` and `generalist kanban`, and the same as tools."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from generalist.conformance import Reply
from generalist.gateway import JobRequest, Jobs, Schedules, SessionSettings

YOLO = ("--policy", "yolo")


def test_a_schedule_is_added_paused_resumed_and_removed(operator):
    added = operator.json("cron", "add", "30 9 * * MON-fri", "say hi", "--tz", "asia/tokyo", *YOLO)
    assert (added["timezone"], added["prompt"]) == ("Asia/Tokyo", "say hi")
    assert [moment[10:] for moment in added["next"]] == ["T09:30:00+09:00"] * 3

    operator.main("cron", "pause", added["id"][:3])
    assert "paused" in operator.main("cron").stdout
    operator.main("cron", "resume", added["id"])
    assert operator.json("cron") == [added]
    operator.main("cron", "remove", added["id"])
    assert operator.json("cron", "list") == []


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["61 * * * *", "x"], "Give five fields"),
        (["*/90 * * * *", "x"], "Give five fields"),
        (["@daily", "x", "--provider", "nonsense"], "nonsense"),
        (["0 0 30 2 *", "x"], "would never run"),
        (["@daily", "x", "--tz", "Paris"], "Did you mean Europe/Paris?"),
        (["@daily"], "each in quotes"),
        (["@daily", " "], "needs a prompt"),
    ],
)
def test_a_bad_schedule_is_refused_at_once(operator, words, remedy):
    result = operator.main("cron", "add", *words, *YOLO)
    assert (result.returncode, remedy in result.stderr) == (2, True)


def test_a_schedule_that_fell_due_with_no_worker_is_run_by_the_next(operator, until):
    operator.server.play("Tick.")
    last_year = datetime.now(UTC) - timedelta(days=366)
    request = JobRequest("tick", operator.project, SessionSettings(policy="yolo"))
    with closing(Jobs(operator.home / ".generalist/jobs", clock=lambda: last_year)) as jobs:
        id = Schedules(jobs).add("@yearly", "UTC", request, operator.project).id

    until(lambda: (operator.json("cron")[0]["last"] or {}).get("state") == "done")

    assert [job["origin"] for job in operator.json("jobs")] == [f"cron:{id}"]


def test_a_card_follows_its_job_across_the_board(operator):
    def columns():
        return [card["column"] for card in operator.json("kanban")]

    operator.server.play(Reply("All done.", stall_after=1))
    assert [operator.main("kanban", "add", text).stdout for text in ("one", "two")] == [
        "1\n",
        "2\n",
    ]
    operator.main("kanban", "move", "#2", "Done")
    operator.main("kanban", "run", "todo", *YOLO)
    operator.main("kanban", "run", "1", *YOLO)
    operator.server.wait_for_requests(1)
    assert columns() == ["doing", "done"]
    assert "is with a worker" in operator.main("kanban", "remove", "1").stderr

    operator.server.release()
    [job] = operator.json("jobs")
    operator.main("jobs", "show", job["id"], "--wait")
    assert (columns(), operator.prompts) == (["done", "done"], ["one"])
    assert "All done." in operator.main("kanban", "show", "1").stdout
    operator.main("kanban", "remove", "2")
    assert operator.main("kanban").stdout == f"done\n   1  one  (job {job['id']}, done)\n"
    assert operator.json("kanban", cwd=operator.home) == []


def test_the_tools_ask_even_inside_an_allowed_script(operator, script):
    operator.configure('[agent]\nprovider = "local"\nmodel = "m"\n[policy]\nallow = ["python"]')
    operator.server.play(script("tools.cron_add('@yearly', 'x')"))
    assert operator.main("run", "go", "--json").returncode == 3
    assert operator.json("cron") == []


@pytest.mark.parametrize(("own", "given"), [("yolo", "scoped"), ("standard", "standard")])
def test_a_job_made_by_a_tool_has_no_more_rights_than_its_session(operator, script, own, given):
    rules = 'allow = ["python", "cron_*", "kanban_*"]'
    operator.configure(f'[agent]\nprovider = "local"\nmodel = "m"\n[policy]\n{rules}')
    code = """
id = tools.cron_add('@yearly', 'x')['id']
tools.cron_pause(id)
tools.kanban_move(tools.kanban_add('a card')['id'], 'doing')
import json; print(json.dumps([tools.cron_list()[0]['paused'], tools.kanban_list()[0]['column']]))
"""
    operator.server.play(script(code), "Planned.")
    assert operator.main("run", "go", "--policy", own).returncode == 0
    assert json.loads(operator.server.requests[-1].printed) == [True, "doing"]
    assert operator.json("cron")[0]["policy"] == given


@pytest.mark.integration
def test_a_job_made_by_a_tool_keeps_its_denials_and_makes_no_jobs(operator, script, until):
    seat = '[seats.s]\npolicy = "yolo"\ndeny = ["write_file"]'
    operator.configure(f'[agent]\nprovider = "local"\nmodel = "m"\n{seat}')

    def model(request):
        last = request.body["messages"][-1]
        if "the card" not in request.prompts:
            return "Handed over."
        if last["role"] != "tool":
            return script("print(hasattr(tools, 'kanban_run'), hasattr(tools, 'kanban_add'))")
        return script(f"open('seen', 'w').write({request.printed!r}); tools.write_file('x', '')")

    operator.main("kanban", "add", "the card")
    operator.server.play(script("tools.kanban_run(1)"), model, model, model)
    operator.main("run", "go", "--seat", "s")
    job = operator.json("jobs", "show", operator.json("kanban")[0]["job"], "--wait")
    assert job["state"] == "denied", job
    assert (operator.project / "seen").read_text().strip() == "False True"
    assert not (operator.project / "x").exists()


def test_a_job_has_the_folders_of_its_session_and_none_granted_later(operator, script):
    added = operator.project.with_name("added")
    later = operator.project.with_name("later")
    added.mkdir()
    later.mkdir()
    operator.server.play(script("tools.cron_add('@yearly', 'x')"), "Planned.", "Done.")
    operator.main(*YOLO, program="generalist-repl", piped=b"/add-dir ../added\nPlan it\n")
    operator.configure(f'[agent]\nprovider = "local"\nmodel = "m"\n[policy]\nfolders = ["{later}"]')
    with closing(Jobs(operator.home / ".generalist/jobs")) as jobs:
        [schedule] = Schedules(jobs).list()
        settings = schedule.request.settings.changed(policy="standard")
        job = jobs.submit(JobRequest("Work", operator.project, settings))
    assert operator.main("jobs", "show", job.id, "--wait").returncode == 0
    sent = json.dumps(operator.sent)
    assert (str(added) in sent, str(later) in sent) == (True, False)
