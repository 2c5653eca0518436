"""The tools offered to a model, and the answer to each call that it makes."""

import ast
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from generalist.core._budget import Spending
from generalist.core._events import EventListener, ToolFinished
from generalist.core._gate.gate import Approval, Gate
from generalist.core._gate.gated_call import GatedCall, Record, Watch, unrecorded
from generalist.core._gate.partial_result import SavePartial
from generalist.core._lazy import lazy_regex
from generalist.core._messages import JsonObject, StopReason, ToolCall, ToolResult
from generalist.core._tools.tool import StatefulTool, Tool, ToolSpec

_NAME = lazy_regex(r"[A-Za-z0-9_-]{1,64}")


def check_names(tools: Iterable[Tool]) -> None:
    for name, count in Counter(tool.spec.name for tool in tools).items():
        if not _NAME.fullmatch(name):
            raise ValueError(f"Name the tool {name!r} with 1 to 64 letters, digits, _ or -.")
        if count > 1:
            raise ValueError(f"Two tools are called {name!r}. Rename one.")


class Toolbox:
    """The tools that are offered to the model in one turn, and the way to call them.

    `controls` are the session's own tools, such as the one that updates the goal. They change
    nothing outside it, so nobody is asked about them. `within` is the call that a subagent's turn
    is part of.

    In code mode the controls are not declared, so that the one tool stays the only one. The model
    uses a control with a script that holds nothing but the call, which never reaches Python.
    """

    def __init__(
        self,
        tools: Iterable[Tool],
        controls: Sequence[Tool],
        spending: Spending,
        within: GatedCall | None,
    ) -> None:
        self._spending = spending
        self._within = within
        self._tools = {tool.spec.name: tool for tool in (*tools, *controls)}
        self._controls = {tool.spec.name for tool in controls}
        self._undeclared = self._controls if runs_scripts(self._tools.values()) else set()

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(
            tool.spec for name, tool in self._tools.items() if name not in self._undeclared
        )

    def take_replacements(self, tools: Iterable[Tool]) -> None:
        """Use these in place of those with their names. An extension swaps some for a review."""
        replaceable = self._tools.keys() - self._controls
        self._tools |= {tool.spec.name: tool for tool in tools if tool.spec.name in replaceable}

    def prepare(self, name: str) -> None:
        if isinstance(tool := self._tools.get(name), StatefulTool):
            tool.prepare()

    def is_fit(self, call: ToolCall) -> bool:
        """Whether the call could be read, and names a tool that is offered."""
        return call.name in self._tools and not call.malformed

    async def answer(
        self,
        call: ToolCall,
        stop: StopReason,
        gate: Gate,
        emit: EventListener,
        result_limit: int,
        *,
        watch: Watch | None = None,
        record: Record = unrecorded,
        save_partial: SavePartial | None = None,
    ) -> ToolResult:
        """Run the call if it is fit to run. Either way, it has one result, as `GatedCall` says."""
        if problem := self._problem(call, stop):
            result = ToolResult(call.id, f"Not run: {problem}", "error")
            emit(ToolFinished(call, record(call, result)))
            return result
        call = self._as_control(call)
        if call.name in self._controls:
            gate = gate.without_questions()
            watch = None
        gated = GatedCall(
            gate,
            call,
            emit,
            result_limit=result_limit,
            approval=Approval(self._within.approval if self._within else None),
            spending=self._spending,
            watch=watch,
            record=record,
            save_partial=save_partial,
            within=self._within,
        )
        return await gated.run(self._tools[call.name])

    def _as_control(self, call: ToolCall) -> ToolCall:
        """The call to a control that a script stands for, or else the call as it is."""
        code = call.arguments.get("code") if call.name == "python" else None
        if not isinstance(code, str) or not any(name in code for name in self._undeclared):
            return call
        try:
            name, values, arguments = _only_call(code)
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return call
        if name not in self._undeclared:
            return call
        parameters = self._tools[name].spec.parameters["properties"]
        by_position = dict(zip(parameters, values, strict=False))
        return replace(call, name=name, arguments=by_position | arguments)

    def _problem(self, call: ToolCall, stop: StopReason) -> str:
        if stop == "length":
            return (
                "your reply hit the output limit, so this call may be incomplete. "
                "Issue it again, in smaller pieces if it is long."
            )
        if call.name not in self._tools:
            return f"there is no tool called {call.name[:100]!r}. {self._hint(call.name)}"
        if call.malformed:
            return f"{call.malformed.rstrip('.')}. Issue the call again."
        return ""

    def _hint(self, name: str) -> str:
        function = name.removeprefix("tools.")
        for spec in self.specs:
            if any(bridge.name == function for bridge in spec.bridges):
                return f"Call `{spec.name}` with a script that uses tools.{function}(...)."
        if not self._tools:
            return "No tool is offered."
        return f"The tools are: {', '.join(spec.name for spec in self.specs)}."


def runs_scripts(tools: Iterable[Tool]) -> bool:
    return any(tool.spec.name == "python" and tool.spec.bridges for tool in tools)


def _only_call(code: str) -> tuple[str, list[object], JsonObject]:
    """The name and the arguments of the one call in a script, which may import and print too.

    Raises `ValueError` if the script does anything else, and `SyntaxError` if it is not Python.
    """
    body = ast.parse(code.strip()).body
    match [each for each in body if not isinstance(each, ast.Import | ast.ImportFrom)]:
        case [ast.Expr(ast.Call(ast.Name("print"), [ast.Call() as call]) | (ast.Call() as call))]:
            name = ast.unparse(call.func).removeprefix("tools.")
            values = [ast.literal_eval(each) for each in call.args]
            keywords = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
            return name, values, keywords
    raise ValueError("The script is not a single call.")
