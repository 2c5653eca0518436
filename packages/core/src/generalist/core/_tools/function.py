"""A plain typed function as a tool."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from generalist.core._errors import ToolError
from generalist.core._messages import Image, JsonObject
from generalist.core._tools.plain_parameters import NotPlain, PlainParameters
from generalist.core._tools.tool import Tool, ToolContext, ToolSpec

if TYPE_CHECKING:
    from generalist.core._tools.any_parameters import AnyParameters


def tool(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    reads: Callable[[JsonObject], Path] | None = None,
    family: str = "",
    harmless: bool = False,
    sensitive: bool = False,
    has_timeout: bool = False,
    runs_code: bool = False,
    confined: Callable[[JsonObject], bool | None] | None = None,
) -> Tool:
    """Make a tool from a function's name, docstring and annotations.

    A parameter annotated `ToolContext` gets the call's context, and is hidden from the model.
    An `Image` that it returns, alone or in a list, is shown to the model.
    A function that is not `async` runs in a thread. The rest are as on `ToolSpec`.
    """
    made = _FunctionTool(function, name or function.__name__, reads)
    made.spec = replace(
        made.spec,
        family=family,
        harmless=harmless,
        sensitive=sensitive,
        has_timeout=has_timeout,
        runs_code=runs_code,
        confined=confined,
    )
    return made


def as_tool(candidate: Tool | Callable[..., Any]) -> Tool:
    """Pass a tool through, and make one from a function."""
    made = cast(Tool, candidate) if hasattr(candidate, "spec") else tool(candidate)
    if made.spec.name == "update_goal":
        raise ValueError("The name update_goal is reserved for the host. Rename the tool.")
    return made


class _FunctionTool:
    def __init__(
        self, function: Callable[..., Any], name: str, reads: Callable[[JsonObject], Path] | None
    ) -> None:
        signature = inspect.signature(function, eval_str=True)
        parameters = signature.parameters.values()
        self._function = function
        self._context_names = [p.name for p in parameters if p.annotation is ToolContext]
        shown = [p for p in parameters if p.annotation is not ToolContext]
        for parameter in shown:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(
                    f"Tool {name}: '{parameter}' cannot be given by name. Make it plain."
                )
        self._parameters = _described(name, shown)
        self.spec = ToolSpec(
            name,
            inspect.getdoc(function) or "",
            self._parameters.schema,
            returns=_type_name(signature.return_annotation),
            reads=reads,
        )

    def validate(self, arguments: JsonObject) -> None:
        self._parse(arguments)

    async def run(self, arguments: JsonObject, context: ToolContext) -> object:
        keywords = self._parse(arguments) | dict.fromkeys(self._context_names, context)
        if inspect.iscoroutinefunction(self._function):
            value = await self._function(**keywords)
        elif self.spec.reads:  # a long search need not finish before we can exit, but a write must
            value = await in_daemon_thread(lambda: self._function(**keywords))
        else:
            value = await asyncio.to_thread(self._function, **keywords)
        value = _with_images_shown(value, context)
        if isinstance(value, str):
            return value
        from pydantic_core import to_jsonable_python  # It was imported to check the arguments.

        return to_jsonable_python(value, serialize_unknown=True)

    def _parse(self, arguments: JsonObject) -> dict[str, Any]:
        from pydantic_core import ValidationError  # It is slow to import, and no start needs it.

        try:
            return self._parameters.parse(arguments)
        except ValidationError as error:
            problems = "; ".join(
                f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
                for problem in error.errors()[:5]
            )
            expected = ", ".join(self.spec.parameters["properties"]) or "no arguments"
            raise ToolError(
                f"Bad arguments for {self.spec.name} ({problems}). It takes: {expected}."
            ) from None


def _described(name: str, parameters: list[Parameter]) -> "PlainParameters | AnyParameters":
    try:
        return PlainParameters(name, parameters)
    except NotPlain:
        from generalist.core._tools.any_parameters import AnyParameters  # It imports pydantic.

        return AnyParameters(name, parameters)


def _with_images_shown(value: object, context: ToolContext) -> object:
    if isinstance(value, Image):
        context.show(value)
        return str(value)
    if isinstance(value, list | tuple) and any(isinstance(item, Image) for item in value):
        return [_with_images_shown(item, context) for item in value]
    return value


def _type_name(annotation: object) -> str:
    if annotation is inspect.Signature.empty:
        return ""
    if annotation is Image:
        return "str"  # A script gets only its name.
    return annotation.__name__ if type(annotation) is type else inspect.formatannotation(annotation)


async def in_daemon_thread(function: Callable[[], object]) -> object:
    """Unlike `to_thread`, this lets the program exit while the function is still running."""
    result: Future[object] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function())
        except Exception as error:
            result.set_exception(error)
        except BaseException as error:  # such as `sys.exit`, which must end only this call
            result.set_exception(RuntimeError(f"It ended with {error!r}"))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(result)
