"""A request in the fenced format: tools, calls and results all become plain text."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from generalist.core._lazy import lazy_regex
from generalist.core._messages import (
    AssistantMessage,
    Message,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from generalist.core._model.provider import Request
from generalist.core._model.turn_history import as_repeated_task, is_prompt
from generalist.core._records import record
from generalist.core._text.model_text import in_fence
from generalist.core._tools.tool import NO_FILE_CHANGED, PRINTED_NOTHING, ToolSpec

# A script can end well although its command failed, or it broke a file.
_FAILURE_INSIDE = lazy_regex(r"^\[(exit code [1-9]|Syntax error in )", re.MULTILINE)
_NOTHING_HAPPENED = f"{PRINTED_NOTHING}\n[{NO_FILE_CHANGED}]"


@record
class _ExampleStep:
    code: str
    output: str


@record
class _ExampleTurn:
    """A made-up turn. Weak models follow earlier turns far better than any description of them."""

    task: str
    steps: tuple[_ExampleStep, ...]
    answer: str


@record
class PromptStyle:
    """All that a model of one size is told about the fenced format."""

    rule: str
    """Joins the system text. It may hold the `{description}` of the `python` tool."""
    examples: tuple[_ExampleTurn, ...] = ()
    after_success: str = "Output:\n{output}"
    """How a script's `{output}` is given. It may also hold the user's `{task}`."""
    after_failure: str = "It did not succeed:\n{output}"
    after_nothing: str = ""
    """Takes the place of `after_success` if the script neither printed nor changed anything."""


def in_plain_text(request: Request, style: PromptStyle) -> Request:
    instructions = (_instructions(spec, style) for spec in request.tools)
    system = "\n\n".join(filter(None, [request.system, *instructions]))
    examples = [each for spec in request.tools for each in _examples(spec, style)]
    if not request.may_call:
        # This asks what has been done, and the model would report the examples as its own work.
        examples = []
    history = list(_without_failed_native_calls(request))
    messages = _plain([*examples, *_with_notes_first(history)], style)
    count = len(examples)
    return replace(request, system=system, messages=tuple(messages), tools=(), example_count=count)


def _instructions(spec: ToolSpec, style: PromptStyle) -> str:
    if spec.name == "python":
        return style.rule.format(description=spec.description)
    schema = json.dumps(spec.parameters)
    return f"A ```{spec.name} block that holds JSON ({schema}) does this: {spec.description}"


def _examples(spec: ToolSpec, style: PromptStyle) -> Iterator[Message]:
    """The style's example turns, but for those that use a function which scripts lack."""
    if spec.name != "python":
        return
    functions = {bridge.name for bridge in spec.bridges}
    for example in style.examples:
        scripts = " ".join(step.code for step in example.steps)
        if functions.issuperset(re.findall(r"tools\.(\w+)", scripts)):
            yield UserMessage(example.task)
            for step in example.steps:
                yield AssistantMessage((ToolCall("", "python", {"code": step.code}),))
                yield ToolResult("", step.output)
            yield AssistantMessage((Text(example.answer),))


def _without_failed_native_calls(request: Request) -> Iterator[Message]:
    """The messages, less failed native calls that no block could hold. A model would copy those."""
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


def _plain(messages: Sequence[Message], style: PromptStyle) -> Iterator[Message]:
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


def _form_for(result: ToolResult, style: PromptStyle) -> str:
    if result.outcome not in ("ok", "error"):
        return "It did not succeed:\n{output}"
    has_failed = result.outcome == "error" or _FAILURE_INSIDE.search(result.text)
    if has_failed:
        return style.after_failure
    if style.after_nothing and result.model_text == _NOTHING_HAPPENED:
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


# What a model is told. `nox -s bench -- tasks` measures a change to any of it.

_ONE_BLOCK = """\
To do or find out anything on this computer, reply with one Python code block. It will be run, and \
you will see what it prints."""

# Told only in words, a model describes its script and never writes the block.
FULL = PromptStyle(f"""\
{{description}}

{_ONE_BLOCK}

Asked what pet.txt says, you would reply:
```python
print(open("pet.txt").read())
```
Asked to save the word dog there, you would reply:
```python
with open("pet.txt", "w") as file:
    file.write("dog")
print("saved")
```
Asked for 37 * 91, you would reply:
```python
print(37 * 91)
```
Once the output shows that the task is done, answer briefly with no code.""")

_AVERAGE = _ExampleTurn(
    "What is the average of the age column in pets.csv?",
    (
        _ExampleStep(
            'import csv\nrows = list(csv.DictReader(open("pets.csv")))\n'
            'print(sum(float(row["age"]) for row in rows) / len(rows))',
            "4.5",
        ),
    ),
    "The average age is 4.5.",
)
_EMPTY_PAGES = _ExampleTurn(
    "Which pages in the docs folder are empty?",
    (
        _ExampleStep(
            'import glob\nfor path in glob.glob("docs/*"):\n'
            '    if open(path).read() == "":\n        print(path)',
            "docs/faq.md",
        ),
    ),
    "Only docs/faq.md is empty.",
)

# No example says anything before its block. A model that copies such words reports the work as
# done, and stops there.
SMALL = PromptStyle(
    f"{{description}}\n\n{_ONE_BLOCK} A block is run and not saved: to change a file, the block "
    "must write to that file. The first turns below are examples, about other files.",
    (
        _AVERAGE,
        _EMPTY_PAGES,
        _ExampleTurn(
            "Write greet.py, with a function that greets a name.",
            (
                _ExampleStep(
                    "tools.write_file(\"greet.py\", r'''def greet(name):\n"
                    "    return \"Hello \" + name\n''')\n"
                    'print(tools.bash("python3 greet.py"))',
                    "[Created: greet.py.]",
                ),
            ),
            "I wrote greet.py.",
        ),
        _ExampleTurn(
            "The shipping cost comes out negative. Fix that.",
            (
                _ExampleStep(
                    'print(tools.grep("shipping", context=2))',
                    "shop/cost.py:8:def shipping(weight):\n"
                    "shop/cost.py-9-    base = 4\n"
                    "shop/cost.py-10-    return base - weight * RATE",
                ),
                _ExampleStep(
                    'text = tools.read_file("shop/cost.py")\n'
                    'tools.write_file("shop/cost.py", text.replace("- weight", "+ weight"))\n'
                    'print(tools.bash("python3 -m unittest"))',
                    "Ran 6 tests\nOK\n[Changed: shop/cost.py.]",
                ),
            ),
            "I corrected a sign in shop/cost.py, and the tests pass.",
        ),
    ),
    "Output:\n{output}\n\nThe task: {task}\n"
    "If this shows that it is done, answer in one sentence. If not, write the next block.",
    "It failed:\n{output}\n\nThe task: {task}\nWrite a different block.",
    "That block printed nothing and changed no file in this folder.\n\nThe task: {task}\n"
    "Write a different block, which prints what it does.",
)

TINY = PromptStyle(
    f"{_ONE_BLOCK} Use relative paths. To change a file, read it and write it back.",
    (
        _AVERAGE,
        _ExampleTurn(
            "The greeting in hello.py is misspelt as Helo. Correct it.",
            (
                _ExampleStep(
                    'text = open("hello.py").read()\ntext = text.replace("Helo", "Hello")\n'
                    'open("hello.py", "w").write(text)\nprint(text)',
                    'print("Hello")',
                ),
            ),
            "I corrected hello.py.",
        ),
        _EMPTY_PAGES,
        _ExampleTurn(
            "Run build.py.",
            (
                _ExampleStep(
                    'import subprocess\nprint(subprocess.getoutput("python3 build.py"))',
                    "built 2 pages",
                ),
            ),
            "It printed: built 2 pages.",
        ),
    ),
    "The code ran with no error, and printed:\n{output}\n\n"
    "Now tell me the result, in one sentence and with no code.",
    "The code failed:\n{output}\n\nThe last line says why. Write different code that avoids it.",
)
