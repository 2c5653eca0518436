"""Commands that choose how much the agent may do unasked."""

from contextlib import suppress
from typing import get_args

from generalist.core._commands.command import Answer, Command
from generalist.core._errors import CommandError, GeneralistError
from generalist.core._events import Notice
from generalist.core._gate.permissions import Policy
from generalist.core._messages import UserMessage
from generalist.core._protocol.events import Option
from generalist.core._session.controls import Controls

_MEANINGS: dict[Policy, str] = {
    "standard": "asks before each call",
    "scoped": "works unasked in a sandbox, and can change only this project",
    "lockdown": "works unasked in a sandbox, and can change nothing",
    "yolo": "never asks, and has no sandbox",
}
# A key that is pressed once too often must not land on yolo.
_NEXT: dict[Policy, Policy] = {"standard": "scoped", "scoped": "lockdown"}
_PLAN = UserMessage(
    "Plan the next request, and do not carry it out. Explore what you need, and then propose a "
    "short plan with the files that you would change and how you would check the result.",
    "host",
)
_APPROVED = UserMessage("The user approved your plan. Carry it out.", "host", label="Plan approved")


async def _policy(controls: Controls, name: str) -> Answer:
    current = controls.agent.gate.policy
    if not name:
        order = sorted(_MEANINGS, key=lambda policy: policy != current)
        options = (Option(policy, f"{policy}: {_MEANINGS[policy]}") for policy in order)
        name = await controls.ask.choose("Policy", options) or current
    name = _NEXT.get(current, "standard") if name.lower() == "next" else name.lower()
    chosen: Policy | None = next((each for each in get_args(Policy) if each == name), None)
    if chosen is None:
        raise CommandError(f"There is no policy {name[:40]}. Choose from {', '.join(_MEANINGS)}.")
    await controls.policies.change(chosen)
    controls.policies.before_plan = None
    return f"The policy is {chosen}: the agent {_MEANINGS[chosen]}."


async def _policy_names(controls: Controls) -> list[tuple[str, str]]:
    return [*_MEANINGS.items()]


async def _plan(controls: Controls, task: str) -> Answer:
    task = task or controls.clean(await controls.ask.text("What is to be planned?") or "")
    if not task:
        return "Say what to plan: /plan TASK"
    policies = controls.policies
    before = controls.agent.gate.policy
    await policies.change("lockdown")
    before = policies.before_plan = policies.before_plan or before
    # Lockdown could carry nothing out.
    after = "standard" if before == "lockdown" else before
    approved = False
    try:
        with suppress(GeneralistError):  # `TurnEnded` has told of it
            approved = await _agree_on_plan(controls, task, after)
    finally:
        if not approved:
            controls.emit(Notice(f"Still in lockdown. /plan goes on, and /policy {after} leaves."))
    if approved:
        await policies.change(after)
        policies.before_plan = None
        with suppress(GeneralistError):
            await controls.turns.take(_APPROVED)
    return None


async def _agree_on_plan(controls: Controls, request: str, after: Policy) -> bool:
    options = [
        Option("stay", "Not now"),
        Option("go", f"Carry it out, under {after}"),
        Option("revise", "Revise it…"),
    ]
    while request:
        controls.snapshots.tell_model()
        controls.conversation.add(_PLAN)
        end = await controls.turns.take(await controls.turns.compose(request))
        answer = await controls.ask.choose("The plan", options) if end.outcome == "done" else None
        if answer != "revise":
            return answer == "go"
        request = controls.clean(await controls.ask.text("What should change?") or "")
    return False


COMMANDS = (
    Command("/policy [NAME]", "Choose what runs unasked", _policy, suggest=_policy_names),
    Command("/plan [TASK]", "Explore in lockdown, propose, and on approval carry it out", _plan),
)
