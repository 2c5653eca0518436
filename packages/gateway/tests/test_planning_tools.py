"""The tools with which a session makes schedules and cards, and the rights of its jobs."""

import json
from contextlib import asynccontextmanager
from functools import partial

import pytest

from generalist.core import Agent, AlwaysAllow, Gate, Session, Toolset
from generalist.core._internal import AgentSettings
from generalist.gateway import Jobs, Planning, Schedules, SessionSettings
from generalist.providers import open_provider


@pytest.fixture
def session_with(jobs, project, server):
    """Gives a function that calls a tool, and returns its value or else its error."""

    @asynccontextmanager
    async def session_with(configured=None, in_force=None, chat="", root=project):
        configured = configured or SessionSettings()
        planning = Planning(
            partial(Jobs, jobs.folder),
            root,
            root,
            settings=configured,
            in_force=lambda: in_force or configured,
            timeout=60,
            deliver=chat,
        )
        provider = open_provider("local", "m", {"OPENAI_BASE_URL": server.openai_url})
        agent = Agent(provider, gate=Gate(AlwaysAllow(), secrets=["hunter2-hunter2"]))

        async def call(name, **arguments):
            text = (await session.call(name, arguments)).text
            # A note on what was masked may follow the value.
            return json.JSONDecoder().raw_decode(text)[0] if text[0] in "[{" else text

        async with Session(agent, toolset=Toolset([], [planning])) as session:
            yield call

    return session_with


async def test_a_job_follows_what_the_user_has_changed_and_makes_no_jobs(jobs, session_with):
    configured = SessionSettings(policy="lockdown", deny=["bash"], model="old", max_iterations=7)
    in_force = SessionSettings(
        policy="yolo", deny=["bash", "grep"], provider="local", model="new", tool_format="fenced"
    )
    async with session_with(configured, in_force) as call:
        await call("cron_add", schedule="@daily", prompt="Log in with hunter2-hunter2")

    [schedule] = Schedules(jobs).list()
    assert schedule.request.prompt == "Log in with [redacted]"
    assert schedule.request.settings == SessionSettings(
        policy="scoped",
        deny=["bash", "grep"],
        disabled=["cron_add", "kanban_run"],
        provider="local",
        model="new",
        tool_format="fenced",
        max_iterations=7,
    )


async def test_a_session_sees_only_the_schedules_of_its_project_and_chat(session_with, tmp_path):
    async with session_with(chat="telegram:1") as call:
        id = (await call("cron_add", schedule="@daily", prompt="mine"))["id"]
    for elsewhere in ({"chat": "telegram:2"}, {"root": tmp_path}):
        async with session_with(**elsewhere) as call:
            assert await call("cron_list") == []
            assert "There is no schedule" in await call("cron_remove", id=id)
    async with session_with(chat="telegram:1") as call:
        assert await call("cron_pause", id=id) == "Paused."
        assert [each["next"] for each in await call("cron_list")] == [[]]
        assert await call("cron_remove", id=id) == "Removed."
        assert await call("cron_list") == []


async def test_cards_are_added_moved_run_and_removed(jobs, session_with):
    async with session_with() as call:
        assert (await call("kanban_add", text="Use hunter2-hunter2"))["text"] == "Use [redacted]"
        assert "needs text" in await call("kanban_add", text=" ")
        await call("kanban_add", text="second")
        assert (await call("kanban_move", id=2, column="done"))["column"] == "done"
        for _ in range(2):
            assert (await call("kanban_run", id=1))["state"] == "queued"
        assert "is with a worker" in await call("kanban_remove", id=1)
        assert await call("kanban_remove", id=2) == "Removed."
        assert "has no card" in await call("kanban_remove", id=2)
        assert [card["column"] for card in await call("kanban_list")] == ["doing"]
    assert [job.request.origin for job in jobs.list()] == ["kanban:1"]


def test_each_setting_that_a_session_overrides_is_one_of_the_agent_section():
    rights = {"policy", "allow", "deny", "hide", "folders", "hosts", "disabled", "environment"}
    assert SessionSettings.declared.keys() - rights <= AgentSettings.declared.keys()
