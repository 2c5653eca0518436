"""One call's way through the gate, and what a tool can learn from its context."""

import asyncio
import itertools
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, AsyncExitStack, suppress
from dataclasses import replace
from typing import Any, TypeAlias

from generalist.core._budget import Spending
from generalist.core._effects import Effects, Step
from generalist.core._errors import PermissionDenied, ToolError
from generalist.core._events import (
    Event,
    EventListener,
    Notice,
    PermissionDecided,
    ToolFinished,
    ToolOutput,
    ToolStarted,
)
from generalist.core._gate.gate import CANNOT_LEAVE_SANDBOX, Approval, Gate
from generalist.core._gate.hooks import Report
from generalist.core._gate.notes import cannot_leave_sandbox
from generalist.core._gate.partial_result import INTERRUPTED, PartialResult, SavePartial
from generalist.core._gate.permissions import digest
from generalist.core._gate.steps import StepLog, step_of
from generalist.core._messages import (
    IMAGE_LIMITS,
    Image,
    JsonObject,
    ToolCall,
    ToolOutcome,
    ToolResult,
    image_fits,
)
from generalist.core._text.display import one_line
from generalist.core._text.model_text import clip, well_formed
from generalist.core._text.secrets import Redactor
from generalist.core._text.terminal import TerminalText
from generalist.core._tools.tool import PRINTED_NOTHING, Tool, ToolContext, ToolSpec

# A script gets the whole value. This much of it is kept for the user to see.
_LONGEST_SHOWN = 2_000
_LONGEST_NAME = 200
_MOST_REMARKS = 8
_DEEPEST_SHOWN = 50
_LONGEST_REMARK = 400
_NO_GRANT = "The gate has not allowed this very call, so nothing is disclosed."
_SCRIPT_ENDED = "The script that made this call has already ended."
_PRINTED_BLANKS = "[The script printed only blank space: the values that it printed were empty.]"
_MASK_EXPLAINED = (
    f"[{Redactor.MASK} hides a secret from you. Programs read the real value. Never write the mask "
    "in its place.]"
)


Watch: TypeAlias = Callable[[ToolCall], Awaitable[Report | None]]
"""Told of a call that may change files, just before it runs. Its report joins the result."""
Record: TypeAlias = Callable[[ToolCall, ToolResult], ToolResult]
"""Stores a call's result, and returns it as it was stored."""


def unrecorded(call: ToolCall, result: ToolResult) -> ToolResult:
    """The `Record` for a call that is part of no conversation."""
    return result


class GatedCall:
    """One call on its way through the gate: validate, decide, run, record.

    It is also the `ToolContext` that the tool is given. However the call ends, even by an
    interrupt, it has exactly one result. That goes to `record`, then out as a `ToolFinished`, and
    then to the hooks, so nobody hears of a result that has not been stored.

    `parent` is the call whose script made this one, and gives it its `approval` and `spending`.
    The gate only carries `spending`, for any subagent that the tool starts. `shown_as` stands for
    the call in events. `save_partial` gets each new version of what a crash would leave.
    A subagent's call is `within` the call that started the subagent, and joins its partial result.
    """

    def __init__(
        self,
        gate: Gate,
        call: ToolCall,
        emit: EventListener,
        *,
        result_limit: int | None = None,
        parent: "GatedCall | None" = None,
        approval: Approval | None = None,
        spending: Spending | None = None,
        watch: Watch | None = None,
        record: Record = unrecorded,
        shown_as: ToolCall | None = None,
        save_partial: SavePartial | None = None,
        within: "GatedCall | None" = None,
    ) -> None:
        self.id = call.id
        self.gate = gate
        self.emit = emit
        self.result_limit = result_limit
        self.approval: Approval = parent.approval if parent else approval or Approval()
        self.spending: Spending | None = parent.spending if parent else spending
        self._call = call
        self._shown = shown_as or call
        self._parent = parent
        self._parent_id: str | None = parent.id if parent else None
        self._watch = watch
        self._record = record
        self._task = asyncio.current_task()
        self._output_redactor = gate.redactor()
        self._child_numbers = itertools.count(1)
        # How far the call has got.
        self._started = False
        self._finished = False
        self._granted: tuple[str, bytes] | None = None
        self._waited_before_start = 0.0
        self._until_done = AsyncExitStack()
        # What its result is made from.
        self._output_tail = ""
        self._images: list[Image] = []
        self._images_left_out = 0
        self._remarks: list[str] = []
        self._report = ""
        self._result: ToolResult | None = None
        # What the user is shown of it. A script's calls add their steps to the script's own.
        self._steps: StepLog = parent._steps if parent else StepLog(self._output_redactor)
        self._effects = Effects()
        self._seconds_asked = 0.0
        # What is left of it after a crash. Only the outermost call has a partial result of its own.
        outer = parent or within
        self._is_outermost = outer is None
        self._by_subagent: bool = parent._by_subagent if parent else within is not None
        self._partial: PartialResult | None = outer._partial if outer else None
        if save_partial and not outer:
            limit = result_limit or _LONGEST_SHOWN
            self._partial = PartialResult(call.id, save_partial, self._output_redactor, limit)

    @property
    def model_limit(self) -> int | None:
        return self._parent.model_limit if self._parent else self.result_limit

    @property
    def seconds_waited(self) -> float:
        return self.approval.seconds_waited - self._waited_before_start

    def waiting(self) -> AbstractContextManager[None]:
        return self.approval.waiting()

    def redactor(self) -> Redactor:
        return self.gate.redactor()

    def output(self, text: str) -> None:
        # What a script prints as it is being stopped is only the noise of stopping.
        if not self._finished and not self._is_being_interrupted():
            self._print(self._output_redactor.feed(text))

    def show(self, image: Image) -> None:
        if self._finished:
            return
        if self._parent:
            self._parent.show(image)
        elif image_fits(image, self._images):
            name = one_line(self._clean(image.name), _LONGEST_NAME)
            self._images.append(replace(image, name=name))
        else:
            self._images_left_out += 1

    def remark(self, text: str) -> None:
        if self._parent:
            self._parent.remark(text)
            return
        text = one_line(self._clean(text), _LONGEST_REMARK)
        if text not in self._remarks and len(self._remarks) < _MOST_REMARKS:
            self._remarks.append(text)

    async def call(self, tool: Tool, arguments: JsonObject) -> object:
        if self._finished:
            raise ToolError(_SCRIPT_ENDED)
        self.release_policy()  # A script that makes a call has started where it was meant to.
        call = ToolCall(f"{self._call.id}.{next(self._child_numbers)}", tool.spec.name, arguments)
        return await GatedCall(self.gate, call, self._emit_masked, parent=self).run_for_value(tool)

    def note_step(self, step: Step) -> None:
        """Add something that this call did by other means than a call of its own."""
        if not self._finished:
            self._steps.add(step)
            if self._partial:
                self._partial.add_step(step, by_subagent=self._by_subagent)

    def note_effects(self, effects: Effects) -> None:
        """Add the steps of a call that this one's subagent has made."""
        if self._finished:
            return
        for step in effects.steps:
            self._steps.add(step)
        self._steps.left_out += effects.more_steps

    def release_policy(self) -> None:
        """Let the policy change before this call ends. Its own calls are judged one by one."""
        self.gate.current_policy.release(self)

    def _emit_masked(self, event: Event) -> None:
        """Mask a script's calls in events, since it may pass on a secret that it has read."""
        if isinstance(event, ToolStarted | ToolFinished):
            event = replace(event, call=_masked_call(event.call, self._output_redactor))
        self.emit(event)

    def redeem(self, tool: str, arguments: JsonObject) -> bool:
        """Whether this call is running with exactly this tool and input. True once at most."""
        granted = self._granted
        self._granted = None
        return granted == (tool, digest(arguments))

    async def run(self, tool: Tool) -> ToolResult:
        """Run a call for the model or the user. A failure or a denial is a result too."""
        with suppress(ToolError):
            await self.run_for_value(tool)
        assert self._result is not None
        return self._result

    async def run_for_value(self, tool: Tool) -> object:
        """Run a call for a program: return the tool's whole value, or raise `ToolError`."""
        # What a hook does to the files, such as formatting them, counts as part of the call.
        async with self._until_done:
            try:
                value = await self._attempt(tool)
            except ToolError:
                await self._tell_hooks()
                raise
            await self._tell_hooks()
        return value

    async def _attempt(self, tool: Tool) -> object:
        try:
            tool.validate(self._call.arguments)
            # A grant is for the input that was asked about, even if the arguments change later.
            asked = (self._call.name, digest(self._call.arguments)) if tool.spec.sensitive else None
            await self._authorise(tool.spec)
            if tool.spec.confined:
                self.gate.current_policy.hold(self)
                self._until_done.callback(self.release_policy)
            report = await self._prepare_for_changes(tool.spec)
            self._started = True
            self._granted = asked
            self._note_start(tool.spec)
            self.emit(ToolStarted(self._shown, self._parent_id))
            value = await self._run_and_report(tool, report)
            text = str(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        except asyncio.CancelledError:
            self._finish(tool.spec, self._interruption(), "interrupted")
            raise
        except ToolError as error:
            is_denied = isinstance(error, PermissionDenied)
            self._finish(tool.spec, str(error), "denied" if is_denied else "error")
            raise
        except Exception as error:
            failure = ToolError(f"{type(error).__name__}: {error}")
            self._finish(tool.spec, str(failure), "error")
            raise failure from error
        self._finish(tool.spec, text, "ok", value)
        return value

    async def _prepare_for_changes(self, spec: ToolSpec) -> Report | None:
        if spec.reads or spec.harmless:
            return None
        await self._until_done.enter_async_context(self.gate.hooks.around_change(spec, self._call))
        return await self._watch(self._call) if self._watch else None

    async def _run_and_report(self, tool: Tool, report: Report | None) -> object:
        started = time.monotonic()
        try:
            return await self.gate.secret_guard.run(
                tool.spec,
                self._call,
                lambda: tool.run(self._call.arguments, self),
                for_script=self._parent is not None,
                for_user=self.gate.is_users_own,
            )
        finally:
            if not self._parent:
                await self._find_effects(time.monotonic() - started)
            # An interrupted call must end at once.
            if not self._is_being_interrupted():
                self._images = [await self.gate.hooks.save_image(each) for each in self._images]
            if report and not self._is_being_interrupted():
                self._report = self._clean(await report())

    async def _find_effects(self, seconds: float) -> None:
        self._effects = Effects(seconds=round(max(0.0, seconds - self._seconds_asked), 2))
        files, more = await self.gate.hooks.changed_files(self._call)
        self._effects = replace(self._effects, files=files, more_files=more)

    async def _tell_hooks(self) -> None:
        if self._started and self._result:
            await self.gate.hooks.after_tool(self._call, self._result)

    async def _authorise(self, spec: ToolSpec) -> None:
        approval = self.approval
        if veto := await self.gate.hooks.before_tool(self._call):
            self.emit(PermissionDecided(self._call.id, spec.name, False, "hook"))
            approval.deny(f"A hook vetoed {spec.name}: {veto}")
            raise PermissionDenied(approval.denial)
        asked_at = time.monotonic()
        try:
            allowed, source = await self.gate.decide(spec, self._call, approval, self._parent_id)
        except Exception as error:
            self.emit(Notice(f"The permission handler failed, so this is a no: {error!r}", "error"))
            allowed = False
            source = "handler"
        self._waited_before_start = approval.seconds_waited
        if self._parent:
            self._parent._seconds_asked += time.monotonic() - asked_at
        self.emit(PermissionDecided(self._call.id, spec.name, allowed, source))
        if (allowed, source) == CANNOT_LEAVE_SANDBOX:
            raise ToolError(cannot_leave_sandbox(self.gate, spec.name))
        if not allowed:
            approval.deny(f"Permission to run {spec.name} was denied.")
            raise PermissionDenied(approval.denial)
        if self._parent and self._parent._finished:
            raise ToolError(_SCRIPT_ENDED)

    def _is_being_interrupted(self) -> bool:
        return self._task is not None and self._task.cancelling() > 0

    def _clean(self, text: str) -> str:
        """Text as it may be stored and sent: without secrets, and encodable."""
        return well_formed(self.redactor().mask(text))

    def _print(self, text: str) -> None:
        if text:
            self._output_tail = (self._output_tail + text[-_LONGEST_SHOWN:])[-_LONGEST_SHOWN:]
            if self._partial and self._is_outermost:
                self._partial.add_output(text)
            elif self._partial:
                self._partial.note_change()
            self.emit(ToolOutput(self._call.id, text))

    def _note_start(self, spec: ToolSpec) -> None:
        def describe() -> Step:
            return step_of(spec, self._shown, "interrupted", self._output_tail, None)

        if self._partial and not (self._is_outermost and spec.name == "python"):
            self._partial.start_step(self, describe, by_subagent=self._by_subagent)

    def _note_end(self, step: Step | None, result: ToolResult) -> None:
        if not self._partial:
            return
        if self._is_outermost:
            self._partial.close()
            return
        self._partial.end_step(self)
        if step:
            # A file can be read again, and may hold what the script never meant to print.
            is_read = step.kind == "read" and step.outcome == "ok"
            text = result.text.removesuffix(f"[exit code {step.exit_status}]")
            step = replace(step, output="" if is_read else text)
            self._partial.add_step(step, by_subagent=self._by_subagent)

    def _interruption(self) -> str:
        if not self._started:
            return "Interrupted before it ran."
        latest = TerminalText.of(self._output_tail)
        output = f"\nIts latest output:\n{latest}" if latest else ""
        return f"{INTERRUPTED}{output}"

    def _in_place_of(self, blank: str) -> str:
        """What the model is told of a blank result. Small models take silence for success."""
        if self._images:
            return "(no text)"
        if self._call.name != "python":
            return "(no output)"
        return _PRINTED_BLANKS if blank else PRINTED_NOTHING

    def _finish(
        self, spec: ToolSpec, text: str, outcome: ToolOutcome, value: object = None
    ) -> None:
        self._print(self._output_redactor.flush())
        step = None if spec.name == "python" else step_of(spec, self._shown, outcome, text, value)
        if step:
            self._steps.add(step)
        self._finished = True
        self._granted = None
        denial = self.approval.denial
        if denial and not self._parent and outcome != "interrupted":
            # A script that catches the denial does not undo it.
            text = text if text.endswith(denial) else f"{text}\n{denial}".lstrip()
            outcome = "denied"
        text = self._result_text(text, outcome)
        self._result = ToolResult(self._call.id, text, outcome, tuple(self._images), self._report)
        if self._started and not self._parent:
            steps = self._steps.masked_again()
            effects = replace(self._effects, steps=steps, more_steps=self._steps.left_out)
            self._result = replace(self._result, effects=effects)
        self._note_end(step, self._result)
        stored = self._record(self._call, self._result)
        self.emit(ToolFinished(self._shown, stored, self._parent_id))

    def _result_text(self, text: str, outcome: ToolOutcome) -> str:
        """Mask, shape and cut what the tool gave, and add the notes that the model needs."""
        if not text.strip():
            text = self._in_place_of(text)
        text = self._output_redactor.mask(text)
        if outcome == "ok" and not self._parent:
            text = self.gate.hooks.shape(self._call, text)
        text = well_formed(clip(text, self.result_limit or _LONGEST_SHOWN))
        if count := self._images_left_out:
            text = f"{text.rstrip()}\n[Images left out: {count:,}. A result holds {IMAGE_LIMITS}.]"
        # A tool may have masked its own output, so it is not enough to see what changed here.
        if not self._parent and Redactor.MASK in text and self._output_redactor.has_masked:
            text = f"{text.rstrip()}\n{_MASK_EXPLAINED}"
        for remark in self._remarks:
            text = f"{text.rstrip()}\n[{remark}]"
        return text


def gated_call_of(context: ToolContext) -> GatedCall | None:
    """The call behind a context, or `None` if it was not the gate that made the context.

    Anybody can implement `ToolContext`, so the protocol leaves out all that must not be forged:
    grants, the gate itself and the budget. This is the only way from a context to those.
    """
    return context if isinstance(context, GatedCall) else None


class Grant:
    """Proof that the gate allowed this exact call, for storage that does not trust the tool.

    It is made from the context of a `sensitive` tool's call, and is good once, until that ends.
    """

    def __init__(self, context: ToolContext) -> None:
        self._call = gated_call_of(context)

    def redeem(self, tool: str, arguments: JsonObject) -> None:
        """Raise `PermissionDenied` unless the gate allowed this tool with exactly this input."""
        if not (self._call and self._call.redeem(tool, arguments)):
            raise PermissionDenied(_NO_GRANT)


def conversation_of(context: ToolContext) -> str:
    """The id of the stored conversation that a call is part of, or else an empty text."""
    call = gated_call_of(context)
    return call.gate.hooks.conversation_id() if call else ""


def release_policy(context: ToolContext) -> None:
    """For a tool that acts only by further calls, and may have to wait for those of others."""
    if call := gated_call_of(context):
        call.release_policy()


def note_step(context: ToolContext, step: Step) -> None:
    """For a tool that runs scripts: show the user something that one did without a tool."""
    if call := gated_call_of(context):
        call.note_step(step)


def denied_paths(context: ToolContext, spec: ToolSpec) -> str:
    """A regular expression for the paths that the gate's rules deny to a tool, or "" for none."""
    call = gated_call_of(context)
    return call.gate.rules.denied_paths(spec) if call else ""


def _masked_call(call: ToolCall, redactor: Redactor) -> ToolCall:
    """The call as it may be shown."""
    return replace(call, arguments=_masked_json(call.arguments, redactor))


def _masked_json(value: Any, redactor: Redactor, depth: int = 0) -> Any:
    if depth > _DEEPEST_SHOWN:
        return "..."
    if isinstance(value, dict):
        return {key: _masked_json(item, redactor, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked_json(item, redactor, depth + 1) for item in value]
    return redactor.mask(value) if isinstance(value, str) else value
