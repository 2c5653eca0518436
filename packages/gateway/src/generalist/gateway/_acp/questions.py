"""The session's questions, as an editor's buttons."""

from typing import Any

from acp import schema

from generalist.core import ChoiceAsked, Decision, PermissionRequest, sanitise
from generalist.core._internal import one_line

_KINDS: dict[Decision, Any] = {
    Decision.ALLOW_ONCE: "allow_once",
    Decision.ALLOW_SCRIPT: "allow_once",
    Decision.ALLOW_ALWAYS: "allow_always",
    Decision.DENY_ONCE: "reject_once",
    Decision.DENY_ALWAYS: "reject_always",
}


def permission_options(request: PermissionRequest) -> list[schema.PermissionOption]:
    return [_option(each.value, request.label(each), _KINDS[each]) for each in request.choices]


def choice(question: ChoiceAsked) -> tuple[schema.ToolCallUpdate, list[schema.PermissionOption]]:
    """A permission request is the one question that every editor can ask."""
    options = [_option(each.value, each.label, "allow_once") for each in question.options]
    if question.is_confirmation:
        options[0].kind = "reject_once"
    else:
        options.append(_option("", "Cancel", "reject_once"))
    title = sanitise(question.title)
    return schema.ToolCallUpdate(tool_call_id=f"question_{question.id}", title=title), options


def _option(value: str, label: str, kind: Any) -> schema.PermissionOption:
    name = one_line(label, 200)
    return schema.PermissionOption(option_id=value, name=name[:1].upper() + name[1:], kind=kind)
