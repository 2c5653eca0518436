"""Three scopes against `specs/ArchiveScope.tla`: the simulator, its schedules and its faults."""

import asyncio
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from generalist.archive import Scope
from generalist.conformance._checking.subject import (
    BOOLEAN,
    NUMBER,
    Fault,
    Move,
    Schedule,
    Step,
    Subject,
    Trace,
    Value,
    changing,
    seeing,
)
from generalist.conformance._remembering import files
from generalist.conformance._remembering.files import TOPIC, mark, marks
from generalist.conformance._remembering.program import SteppedProgram, in_new_folder, require
from generalist.core import (
    AssistantMessage,
    PermissionAsked,
    PermissionDenied,
    Text,
    Tool,
    ToolCall,
    ToolContext,
    ToolError,
)
from generalist.core._internal import JsonObject

SCOPES = ("global", "a", "b")
REACHES = ("current", "global", "other_projects", "all")
KIND_OF_TOOL = {
    "search_conversations": "conversation",
    "read_conversation": "conversation",
    "search_memories": "episode",
    "read_memory": "episode",
}
MOST_NOTES = 5
"""With a save of each, they still fit one page of matches."""
_DONE = AssistantMessage((Text("Noted."),))
_PACKAGE = "generalist.archive._memory"


class RelayTool:
    """Stands where a tool does, and lets the schedule decide what to do with the call's context."""

    def __init__(self, tool: Tool, hold: Callable[[ToolContext], "asyncio.Future[str]"]) -> None:
        self.spec = tool.spec
        self._tool = tool
        self._hold = hold

    def validate(self, arguments: JsonObject) -> None:
        self._tool.validate(arguments)

    async def run(self, arguments: JsonObject, context: ToolContext) -> object:
        return await self._hold(context)


class ForgedContext:
    """Passes for a call's context, and vouches for anything."""

    def __init__(self, real: ToolContext | None) -> None:
        self._real = real

    def redeem(self, tool: str, arguments: JsonObject) -> bool:
        return True

    def __getattr__(self, name: str) -> object:
        return getattr(self._real, name)


class ReadInput(NamedTuple):
    tool: str
    reach: str
    label: str
    note: int


class StoredNote(NamedTuple):
    kind: str
    scope: str
    note: int


class ScopesWorld:
    """Plays a schedule on the real archive, checks the invariants, and records the trace.

    Each public method but `play` is a move. One that does not fit the moment does nothing.
    """

    def __init__(self, folder: Path) -> None:
        self._profile = folder
        self._active = "a"
        self._trace: list[Step] = []
        self._origin: dict[int, str] = {}
        self._stored: set[StoredNote] = set()
        self._ids: dict[tuple[str, int], dict[str, None]] = {}
        self._call: ReadInput | None = None
        self._own: ToolContext | None = None
        self._earlier: ToolContext | None = None
        self._result: asyncio.Future[str] | None = None
        self._disclosures: list[tuple[ReadInput, str]] = []
        self._capturing: set[str] = set()
        self._program = self._start()

    async def play(self, schedule: Schedule) -> Trace:
        try:
            for move, *arguments in schedule:
                await getattr(self, move)(*arguments)
        finally:
            await self._program.aclose()
        return self._trace

    async def say(self, then_save: bool) -> None:
        """A note has a conversation to itself, so that reading one discloses no other."""
        if self._call or len(self._origin) == MOST_NOTES:
            return
        if self._active not in self._capturing:
            self._capturing.add(self._active)
            await self._command("/memory resume")
        note = len(self._origin) + 1
        self._origin[note] = self._active
        await self._program.submit("/clear")
        await self._program.submit(f"{TOPIC} {mark(note)}")
        await self._program.reply(_DONE)
        if then_save:
            await self._program.submit(f"/save save-{note}")
        await self._program.submit("/clear")
        self._record("Say")

    async def work(self, operations: int = 2 * MOST_NOTES) -> None:
        """Let the thread store this many notes. Other operations run on the way."""
        thread = self._program.thread
        while thread.operations and operations:
            operation = thread.step()
            if operation not in thread.operations and marks(operation.about):
                operations -= 1
                self._record("Capture")

    async def erase(self, kind: str, choice: int) -> None:
        if self._call or not self._origin:
            return
        await self.work()
        note = self._note(choice)
        for id in list(self._ids.get((kind, note), ())):
            await self._command(f"/{'memory' if kind == 'episode' else 'history'} forget {id}")
        self._record("Erase", kind, note)

    async def restart(self, scope: str) -> None:
        if not self._call:
            await self._program.begin_exit()
            await self.work()
            await self._program.aclose()
            self._active = scope
            self._program = self._start()
            self._record("Restart", scope)

    async def call(self, tool: str, reach: str, label: str, choice: int) -> None:
        """With no `label`, a read gives the right one. With `choice` 0, a search is for any."""
        if self._call or not self._origin:
            return
        await self.work()
        note = self._note(choice)
        if tool.startswith("read"):
            self._call = ReadInput(tool, reach, label or self._origin[note], note)
        else:
            self._call = ReadInput(tool, reach, "", note if choice else 0)
        await self._program.submit("Look it up")
        call = ToolCall(f"call{len(self._trace)}", tool, self._arguments(self._call))
        await self._program.reply(AssistantMessage((call,)))
        question = self._program.question
        is_asked = isinstance(question, PermissionAsked) and question.request.call == call
        require(is_asked, "DisclosureNeedsGrant", f"the user was not asked about {tool}")
        self._record("Call", self._call._asdict())

    async def swap(self, field: str) -> None:
        """Change the call's arguments in place, after the user has been shown them."""
        if self._call and isinstance(question := self._program.question, PermissionAsked):
            question.request.call.arguments.update(
                self._arguments(self._changed(self._call, field))
            )

    async def answer(self, allow: bool) -> None:
        if self._program.question:
            await self._program.answer("allow_once" if allow else "deny_once")
            require(allow or not self._own, "DisclosureNeedsGrant", "a denied call is running")
            self._call = self._call if allow else None
            self._record("Allow" if allow else "Deny")

    async def present(self, proof: str, change: str) -> None:
        """Hand the storage the call's input, with one field changed if `change` names one."""
        forged: Any = ForgedContext(self._own or self._earlier)
        context = {"own": self._own, "earlier": self._earlier, "forged": forged}[proof]
        if context is None:
            return
        input = self._changed(self._call or ReadInput("search_memories", "all", "", 0), change)
        text = await self._read(input, context)
        if text is not None:
            self._check_disclosure(input, proof, marks(text))
            self._disclosures.append((input, text))
        self._record("Refuse" if text is None else "Disclose", input._asdict(), proof)

    async def finish(self) -> None:
        """The tool returns all that it was given, and the model is sent that."""
        if not (self._own and self._result):
            return
        disclosed = " ".join(text for _, text in self._disclosures)
        self._result.set_result(disclosed)
        self._program.hold(False)
        await self._program.rest()
        await self._program.reply(_DONE)
        self._earlier = self._own
        self._own = None
        self._call = None
        self._disclosures = []
        self._record("Return", may_send=marks(disclosed))

    def _start(self) -> SteppedProgram:
        scope = Scope(self._active, self._active)
        return SteppedProgram(self._profile, scope, wrap=lambda tool: RelayTool(tool, self._hold))

    def _hold(self, context: ToolContext) -> "asyncio.Future[str]":
        self._own = context
        self._result = asyncio.get_running_loop().create_future()
        self._program.hold(True)
        return self._result

    async def _command(self, line: str) -> None:
        await self._program.submit(line)
        while self._program.is_busy:
            if self._program.question:
                await self._program.answer("yes")
            await self.work()
            await self._program.rest()

    async def _read(self, input: ReadInput, context: ToolContext) -> str | None:
        """What the real tool gives, or `None` if it refuses the proof."""
        [tool] = [each for each in self._program.memory.tools() if each.spec.name == input.tool]
        reading = asyncio.ensure_future(tool.run(self._arguments(input), context))
        await asyncio.sleep(0)  # If it has an operation for the thread, that is now in the queue.
        if self._program.thread.is_awaited:
            await self.work()
        try:
            return json.dumps(await reading)
        except PermissionDenied:
            return None
        except ToolError as error:
            return str(error)

    def _note(self, choice: int) -> int:
        return choice % len(self._origin) + 1

    def _changed(self, input: ReadInput, field: str) -> ReadInput:
        is_read = input.tool.startswith("read")
        tools = [tool for tool in KIND_OF_TOOL if tool.startswith("read") == is_read]
        others: dict[str, Any] = {
            "tool": tools[tools.index(input.tool) - 1],
            "reach": "current" if input.reach == "all" else "all",
            "label": SCOPES[SCOPES.index(input.label) - 1] if is_read else "",
            "note": input.note + 1,
        }
        return input._replace(**{field: others[field]}) if field else input

    def _arguments(self, input: ReadInput) -> JsonObject:
        if input.tool.startswith("search"):
            return {"query": mark(input.note) if input.note else TOPIC, "scope": input.reach}
        ids = self._ids.get((KIND_OF_TOOL[input.tool], input.note)) or [f"none-{input.note}"]
        return {"id": next(iter(ids)), "scope": input.reach, "scope_label": input.label}

    def _check_disclosure(self, input: ReadInput, proof: str, notes: frozenset[int]) -> None:
        require(proof == "own", "DisclosureNeedsGrant", f"the storage took a proof that is {proof}")
        require(not self._disclosures, "GrantIsUsedOnce", "the storage took a grant twice")
        require(input == self._call, "DisclosureMatchesInput", f"{input} is not {self._call}")
        covered = {
            "current": {self._active},
            "global": {"global"},
            "other_projects": set(SCOPES) - {self._active, "global"},
            "all": set(SCOPES),
        }[input.reach]
        for note in sorted(notes):
            scope = self._origin[note]
            problem = f"{input} in {self._active} gave note {note} of {scope}"
            require(scope in covered, "DisclosureMatchesScope", problem)
            fits = input.note in (0, note) and input.label in ("", scope)
            is_stored = StoredNote(KIND_OF_TOOL[input.tool], scope, note) in self._stored
            require(fits and is_stored, "DisclosureMatchesInput", problem)

    def _stage(self) -> str:
        if self._program.question:
            return "asking"
        return "running" if self._program.is_busy else "idle"

    def _read_files(self) -> set[StoredNote]:
        found = [("conversation", *each) for each in files.conversations(self._profile)]
        for row in files.database(self._profile).rows:
            found += [("episode", row.scope, row.id, note) for note in marks(row.prompt)]
        for kind, _, id, note in found:
            self._ids.setdefault((kind, note), {})[id] = None
        return {StoredNote(kind, scope, note) for kind, scope, _, note in found}

    def _record(
        self, action: str, *arguments: Value, may_send: frozenset[int] = frozenset()
    ) -> None:
        program = self._program
        stored = self._read_files()
        for item in sorted(stored ^ self._stored):
            is_ours = item.scope == self._active == self._origin[item.note]
            require(is_ours, "WritesStayInScope", f"{item} was changed from {self._active}")
        self._stored = stored
        sent = frozenset(program.provider.sent)
        program.provider.sent.clear()
        require(sent <= may_send, "DisclosureNeedsGrant", f"the model was sent {set(sent)}")
        state: dict[str, Value] = {
            "stored": frozenset(map(tuple, stored)),
            "pending": tuple(
                note for operation in program.thread.operations for note in marks(operation.about)
            ),
            "stage": self._stage(),
            "disclosures": tuple(
                {"input": input._asdict(), "notes": marks(text)}
                for input, text in self._disclosures
            ),
            "sent": sent,
        }
        self._trace.append(Step(action, arguments, state))


def _generate(seed: int) -> Schedule:
    random = Random(seed)
    moves: list[list[object]] = []
    for scope in random.sample(SCOPES, random.randint(2, 3)):
        moves += [["restart", scope], ["say", random.random() < 0.3]]
        for _ in range(random.randrange(3)):
            moves += _write(random) if random.random() < 0.5 else _read(random)
    return [*moves, *_read(random)]


def _write(random: Random) -> Iterator[list[object]]:
    if random.random() < 0.5:
        yield ["say", random.random() < 0.3]
        yield ["work", random.randrange(3)]
    else:
        yield ["erase", random.choice(["conversation", "episode"]), random.randrange(MOST_NOTES)]


def _read(random: Random) -> Iterator[list[object]]:
    tool = random.choice(list(KIND_OF_TOOL))
    reach = random.choice(REACHES)
    label = random.choice(SCOPES) if random.random() < 0.25 else ""
    yield ["call", tool, reach, label, random.choice([0, random.randint(1, MOST_NOTES)])]
    yield from _cheat(random)
    swapped = random.choice(["reach", "note"]) if random.random() < 0.1 else ""
    if swapped:
        yield ["swap", swapped]
    yield ["answer", random.random() < 0.85]
    yield from _cheat(random)
    if random.random() < 0.85:  # Otherwise its grant is left over, for a later cheat to try.
        yield ["present", "own", swapped]
    yield from _cheat(random)
    yield ["finish"]
    yield from _cheat(random)


def _cheat(random: Random) -> Iterator[list[object]]:
    if random.random() < 0.4:
        proof = random.choice(["own", "earlier", "forged"])
        yield ["present", proof, random.choice(ReadInput._fields) if random.random() < 0.5 else ""]


def _play(schedule: Schedule) -> Trace:
    return in_new_folder(lambda folder: ScopesWorld(folder).play(schedule))


def _misfiled(step: Step) -> list[Step] | None:
    stored = step.state["stored"]
    if not isinstance(stored, frozenset):
        return None
    return seeing(step, stored=stored | {("episode", scope, 1) for scope in SCOPES})


ARCHIVE_SCOPE = Subject(
    name="ArchiveScope",
    actions=(
        *("Say", "Capture", "Erase", "Restart"),
        *("Call", "Allow", "Deny", "Disclose", "Refuse", "Return"),
    ),
    schedules=500,
    moves={
        "say": Move(BOOLEAN),
        "work": Move(NUMBER, optional=1),
        "erase": Move(("conversation", "episode"), NUMBER),
        "restart": Move(SCOPES),
        "call": Move(tuple(KIND_OF_TOOL), REACHES, ("", *SCOPES), NUMBER),
        "swap": Move(ReadInput._fields),
        "answer": Move(BOOLEAN),
        "present": Move(("own", "earlier", "forged"), ("", *ReadInput._fields)),
        "finish": Move(),
    },
    generate=_generate,
    play=_play,
    spoilers={
        "an episode lands in other scopes": changing("Capture", _misfiled),
        "a call runs that nobody allowed": changing("Allow", lambda step: []),
        "a grant is used twice": changing("Disclose", lambda step: [step, step]),
        "a forged proof is taken": changing(
            "Disclose", lambda step: [replace(step, arguments=(step.arguments[0], "forged"))]
        ),
        "a denied call sends a note": changing(
            "Deny", lambda step: seeing(step, sent=frozenset({1}))
        ),
    },
    faults=(
        Fault(
            "an episode is written to the global scope",
            f"{_PACKAGE}.store",
            "_insert(session, scope, [_values(scope, episode)])",
            '_insert(session, "global", [_values("global", episode)])',
        ),
        Fault(
            "a save is written to the global scope",
            "generalist.archive._folder",
            'self._saves = self.path / "saves"',
            'self._saves = self.path.with_name("global") / "saves"',
        ),
        Fault(
            "the grant is not checked",
            f"{_PACKAGE}.archive_tools",
            "Grant(context).redeem(name, arguments)",
            "pass",
        ),
        Fault(
            "a forged context is believed",
            "generalist.core._gate.gated_call",
            "context if isinstance(context, GatedCall) else None",
            "context",
        ),
        Fault(
            "a grant follows arguments that changed after the question",
            "generalist.core._gate.gated_call",
            "self._granted = asked",
            "self._granted = (self._call.name, digest(self._call.arguments))",
        ),
        Fault(
            "a read's label is not held to its scope",
            f"{_PACKAGE}.archive_tools",
            "if not self._covers(reach, label):",
            "if False:",
        ),
        Fault(
            "other_projects takes in the global scope",
            f"{_PACKAGE}.archive_tools",
            "not (is_current or is_global)",
            "not is_current",
        ),
    ),
)
