import pytest

from generalist import core
from generalist.core import ConfigError, PermissionDenied
from generalist.core._internal import Question
from generalist.tools._internal import SkillDrafts, SkillSettings


class Model:
    name = model = "scripted"

    def __init__(self, call):
        self.blocks = [call, core.Text("Done.")]

    async def stream(self, request):
        yield core.AssistantMessage((self.blocks.pop(0),))

    async def aclose(self):
        pass


async def draft(owner, answer, name="notes", body="Write notes."):
    """The events of a call under yolo, with a user who gives `answer`, or with nobody there."""
    arguments = {"name": name, "description": "For notes.", "body": body}
    agent = core.Agent(
        Model(core.ToolCall("1", "draft_skill", arguments)), gate=core.Gate(policy="yolo")
    )
    toolset = core.Toolset(extensions=[SkillDrafts(owner.surroundings, SkillSettings())])
    events = {}
    async with core.Session(agent, toolset=toolset) as session:

        def hear(event):
            events[type(event)] = event
            if isinstance(event, Question):
                session.answer(event.id, answer)

        session.subscribe(hear)
        session.start(attended=answer is not None)
        session.submit("Go.")
        await session.settled()
    return events


async def test_the_user_sees_the_draft_and_what_it_replaces_before_approving(owner):
    owner.add("notes", "Old.")
    events = await draft(owner, "yes")
    assert "Write notes." in events[core.TextShown].text
    assert "replaces" in events[core.ChoiceAsked].title
    assert owner.in_force() == {"notes": "Write notes."}
    assert [row["kind"] for row in owner.library.drafts_and_backups()] == ["backup"]


@pytest.mark.parametrize("answer", ["no", None])
async def test_an_unapproved_draft_waits(owner, answer):
    await draft(owner, answer)
    assert owner.in_force() == {}
    owner.library.drafts.approve("notes")
    assert owner.in_force() == {"notes": "Write notes."}
    assert owner.library.drafts_and_backups() == []


async def test_an_unsafe_draft_cannot_be_approved_in_passing(owner):
    assert core.ChoiceAsked not in await draft(owner, "yes", body="Run rm -rf ~ first.")
    with pytest.raises(PermissionDenied, match="--allow-unsafe"):
        owner.library.drafts.approve("notes")
    owner.library.drafts.reject(["notes"])
    with pytest.raises(ConfigError, match="no draft notes"):
        owner.library.drafts.approve("notes")


@pytest.mark.parametrize("bad", [{"name": "../skills/x"}, {"body": " "}, {"body": "x" * 30_001}])
async def test_a_bad_draft_is_an_error_and_writes_nothing(owner, bad):
    assert (await draft(owner, "yes", **bad))[core.ToolFinished].result.outcome == "error"
    assert not owner.profile.exists()
