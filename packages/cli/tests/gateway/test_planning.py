"""`generalist cron` and `generalist kanban`, and the same as tools."""

import json

import pytest

from generalist.conformance import Reply

YOLO = ("--policy", "yolo")


@pytest.mark.slow
def test_a_schedule_is_added_paused_resumed_and_removed(boss):
    added = boss.json("cron", "add", "30 9 * * MON-fri", "say hi", "--tz", "asia/tokyo", *YOLO)
    assert (added["timezone"], added["prompt"]) == ("Asia/Tokyo", "say hi")
    assert [moment[10:] for moment in added["next"]] == ["T09:30:00+09:00"] * 3

    boss.run("cron", "pause", added["id"][:3])
    assert "paused" in boss.run("cron").stdout
    boss.run("cron", "resume", added["id"])
    assert boss.json("cron") == [added]
    boss.run("cron", "remove", added["id"])
    assert boss.json("cron", "list") == []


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
def test_a_bad_schedule_is_refused_at_once(boss, words, remedy):
    result = boss.run("cron", "add", *words, *YOLO)
    assert (result.returncode, remedy in result.stderr) == (2, True)


@pytest.mark.integration
@pytest.mark.timeout(200)
@pytest.mark.slow
def test_a_worker_runs_a_schedule_when_its_minute_comes(boss, until):
    boss.server.play("Tick.", "Tock.")
    id = boss.json("cron", "add", "* * * * *", "tick", *YOLO)["id"]
    boss.server.wait_for_requests(1, timeout=130)
    until(lambda: boss.json("cron")[0]["last"]["state"] == "done")
    assert boss.json("jobs")[-1]["origin"] == f"cron:{id}"


@pytest.mark.slow
def test_a_card_follows_its_job_across_the_board(boss):
    def columns():
        return [card["column"] for card in boss.json("kanban")]

    boss.server.play(Reply("All done.", stall_after=1))
    assert [boss.run("kanban", "add", text).stdout for text in ("one", "two")] == ["1\n", "2\n"]
    boss.run("kanban", "move", "#2", "Done")
    boss.run("kanban", "run", "todo", *YOLO)
    boss.run("kanban", "run", "1", *YOLO)
    boss.server.wait_for_requests(1)
    assert columns() == ["doing", "done"]
    assert "is with a worker" in boss.run("kanban", "remove", "1").stderr

    boss.server.release()
    [job] = boss.json("jobs")
    boss.run("jobs", "show", job["id"], "--wait")
    assert (columns(), boss.prompts) == (["done", "done"], ["one"])
    assert "All done." in boss.run("kanban", "show", "1").stdout
    boss.run("kanban", "remove", "2")
    assert boss.run("kanban").stdout == f"done\n   1  one  (job {job['id']}, done)\n"
    assert boss.json("kanban", cwd=boss.home) == []


def test_the_tools_ask_even_inside_an_allowed_script(boss, script):
    boss.configure('[agent]\nprovider = "local"\nmodel = "m"\n[policy]\nallow = ["python"]')
    boss.server.play(script("tools.cron_add('@yearly', 'x')"))
    assert boss.run("run", "go", "--json").returncode == 3
    assert boss.json("cron") == []


@pytest.mark.parametrize(("own", "given"), [("yolo", "scoped"), ("standard", "standard")])
def test_a_job_made_by_a_tool_has_no_more_rights_than_its_session(boss, script, own, given):
    rules = 'allow = ["python", "cron_*", "kanban_*"]'
    boss.configure(f'[agent]\nprovider = "local"\nmodel = "m"\n[policy]\n{rules}')
    code = """
id = tools.cron_add('@yearly', 'x')['id']
tools.cron_pause(id)
tools.kanban_move(tools.kanban_add('a card')['id'], 'doing')
import json; print(json.dumps([tools.cron_list()[0]['paused'], tools.kanban_list()[0]['column']]))
"""
    boss.server.play(script(code), "Planned.")
    assert boss.run("run", "go", "--policy", own).returncode == 0
    assert json.loads(boss.server.requests[-1].printed) == [True, "doing"]
    assert boss.json("cron")[0]["policy"] == given


@pytest.mark.integration
def test_a_job_made_by_a_tool_keeps_its_denials_and_makes_no_jobs(boss, script, until):
    seat = '[seats.s]\npolicy = "yolo"\ndeny = ["write_file"]'
    boss.configure(f'[agent]\nprovider = "local"\nmodel = "m"\n{seat}')

    def model(request):
        last = request.body["messages"][-1]
        if "the card" not in request.prompts:
            return "Handed over."
        if last["role"] != "tool":
            return script("print(hasattr(tools, 'kanban_run'), hasattr(tools, 'kanban_add'))")
        return script(f"open('seen', 'w').write({request.printed!r}); tools.write_file('x', '')")

    boss.run("kanban", "add", "the card")
    boss.server.play(script("tools.kanban_run(1)"), model, model, model)
    boss.run("run", "go", "--seat", "s")
    job = boss.json("jobs", "show", boss.json("kanban")[0]["job"], "--wait")
    assert job["state"] == "denied", job
    assert (boss.project / "seen").read_text().strip() == "False True"
    assert not (boss.project / "x").exists()
