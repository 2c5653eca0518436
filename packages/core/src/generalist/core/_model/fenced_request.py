"""A request in the fenced format: tools, calls and results all become plain text."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from generalist.core._messages import (
    AssistantMessage,
    Message,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from generalist.core._model.fenced_prompts import Style
from generalist.core._model.provider import Request
from generalist.core._model.turn_history import as_repeated_task, is_prompt
from generalist.core._text.fencing import in_fence
from generalist.core._tools.tool import ToolSpec

# A script can end well although its command failed, or it broke a file.
_FAILURE_INSIDE = re.compile(r"^\[(exit code [1-9]|Syntax error in )", re.MULTILINE)
_NOTHING_HAPPENED = re.compile(r"\[The script printed nothing.*\]\n\[No project file changed\.\]")


def in_plain_text(request: Request, style: Style) -> Request:
    instructions = (_instructions(spec, style) for spec in request.tools)
    system = "\n\n".join(filter(None, [request.system, *instructions]))
    examples = [each for spec in request.tools for each in _examples(spec, style)]
    history = list(_without_failed_native_calls(request))
    messages = _plain([*examples, *_with_notes_first(history)], style)
    return replace(request, system=system, messages=tuple(messages), tools=())


def _instructions(spec: ToolSpec, style: Style) -> str:
    if spec.name == "python":
        return style.rule.format(description=spec.description)
    schema = json.dumps(spec.parameters)
    return f"A ```{spec.name} block that holds JSON ({schema}) does this: {spec.description}"


def _examples(spec: ToolSpec, style: Style) -> Iterator[Message]:
    """The style's example turns, but for those that use a function which scripts lack."""
    functions = {bridge.name for bridge in spec.bridges}
    for example in style.examples if spec.name == "python" else ():
        scripts = " ".join(step.code for step in example.steps)
        if functions.issuperset(re.findall(r"tools\.(\w+)", scripts)):
            yield UserMessage(example.task)
            for step in example.steps:
                yield AssistantMessage((ToolCall("", "python", {"code": step.code}),))
                yield ToolResult("", step.output)
            yield AssistantMessage((Text(example.answer),))


def _without_failed_native_calls(request: Request) -> Iterator[Message]:
    """Those from before a move to this format have no form as a block, and would be copied."""
    offered = {spec.name for spec in request.tools}

    def has_form(call: ToolCall) -> bool:
        if call.name == "python":
            return isinstance(call.arguments.get("code"), str)
        return call.name in offered or not offered

    messages = request.messages
    failed = {m.call_id for m in messages if isinstance(m, ToolResult) and m.outcome == "error"}
    dropped: set[str] = set()
    for message in messages:
        calls = message.calls if isinstance(message, AssistantMessage) else ()
        if calls and all(call.id in failed and not has_form(call) for call in calls):
            dropped.update(call.id for call in calls)
        elif not (isinstance(message, ToolResult) and message.call_id in dropped):
            yield message


def _with_notes_first(messages: Sequence[Message]) -> Iterator[Message]:
    """A weak model answers the last thing that it read, so that should be the user's words."""
    for _, run in groupby(messages, type):
        yield from sorted(run, key=is_prompt)


def _plain(messages: Sequence[Message], style: Style) -> Iterator[Message]:
    task = ""
    for message in messages:
        if isinstance(message, AssistantMessage):
            yield _plain_reply(message)
        elif isinstance(message, ToolResult):
            text = _form_for(message, style).format(output=message.text.rstrip(), task=task)
            yield UserMessage(text, images=message.images)
        elif is_prompt(message):
            task = as_repeated_task(message.text)
            yield message
        else:
            # Small models copy the usual tags into their answers.
            yield replace(message, text=f"(From the program: {message.text})", author="user")


def _form_for(result: ToolResult, style: Style) -> str:
    if result.outcome not in ("ok", "error"):
        return "It did not succeed:\n{output}"
    has_failed = result.outcome == "error" or _FAILURE_INSIDE.search(result.text)
    if has_failed:
        return style.after_failure
    if style.after_nothing and _NOTHING_HAPPENED.fullmatch(result.model_text):
        return style.after_nothing
    return style.after_success


def _plain_reply(reply: AssistantMessage) -> AssistantMessage:
    prose = reply.text
    if reply.calls and prose and not prose.endswith("\n"):
        prose += "\n"
    return AssistantMessage((Text(prose + "\n".join(map(_block, reply.calls))),))


def _block(call: ToolCall) -> str:
    code = call.arguments.get("code")
    body = code if call.name == "python" and isinstance(code, str) else json.dumps(call.arguments)
    return in_fence(body, call.name)
