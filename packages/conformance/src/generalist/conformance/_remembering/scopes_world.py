"""Plays a schedule on three scopes, and records it in the terms of `specs/ArchiveScope.tla`."""

import asyncio
import json
from pathlib import Path
from typing import Any, NamedTuple

from generalist.archive import Scope
from generalist.core import (
    AssistantMessage,
    PermissionAsked,
    PermissionDenied,
    Text,
    ToolCall,
    ToolContext,
    ToolError,
)
from generalist.core._internal import JsonObject

from .._checking.subject import Schedule, Step, Trace, Value
from . import files
from .files import TOPIC, mark, marks
from .program import Program, require
from .proofs import Forgery, Relay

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


class Input(NamedTuple):
    tool: str
    reach: str
    label: str
    note: int


class Item(NamedTuple):
    kind: str
    scope: str
    note: int


class ScopesWorld:
    """Each public method but `play` is a move. One that does not fit the moment does nothing."""

    def __init__(self, folder: Path) -> None:
        self._profile = folder
        self._active = "a"
        self._trace: list[Step] = []
        self._origin: dict[int, str] = {}
        self._stored: set[Item] = set()
        self._ids: dict[tuple[str, int], dict[str, None]] = {}
        self._call: Input | None = None
        self._own: ToolContext | None = None
        self._earlier: ToolContext | None = None
        self._result: asyncio.Future[str] | None = None
        self._disclosures: list[tuple[Input, str]] = []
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

    async def work(self, jobs: int = 2 * MOST_NOTES) -> None:
        """Let the worker store this many notes. The jobs that are not for a note go with them."""
        worker = self._program.worker
        while worker.jobs and jobs:
            job = worker.step()
            if job not in worker.jobs and marks(job.about):
                jobs -= 1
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
            self._call = Input(tool, reach, label or self._origin[note], note)
        else:
            self._call = Input(tool, reach, "", note if choice else 0)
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
        forged: Any = Forgery(self._own or self._earlier)
        context = {"own": self._own, "earlier": self._earlier, "forged": forged}[proof]
        if context is None:
            return
        input = self._changed(self._call or Input("search_memories", "all", "", 0), change)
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
        self._call, self._own, self._earlier, self._disclosures = None, None, self._own, []
        self._record("Return", may_send=marks(disclosed))

    def _start(self) -> Program:
        scope = Scope(self._active, self._active)
        return Program(self._profile, scope, wrap=lambda tool: Relay(tool, self._hold))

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

    async def _read(self, input: Input, context: ToolContext) -> str | None:
        """What the real tool gives, or `None` if it refuses the proof."""
        [tool] = [each for each in self._program.memory.tools() if each.spec.name == input.tool]
        reading = asyncio.ensure_future(tool.run(self._arguments(input), context))
        await asyncio.sleep(0)  # If it has a job for the worker, that is now in the queue.
        if self._program.worker.is_awaited:
            await self.work()
        try:
            return json.dumps(await reading)
        except PermissionDenied:
            return None
        except ToolError as error:
            return str(error)

    def _note(self, choice: int) -> int:
        return choice % len(self._origin) + 1

    def _changed(self, input: Input, field: str) -> Input:
        is_read = input.tool.startswith("read")
        tools = [tool for tool in KIND_OF_TOOL if tool.startswith("read") == is_read]
        others: dict[str, Any] = {
            "tool": tools[tools.index(input.tool) - 1],
            "reach": "current" if input.reach == "all" else "all",
            "label": SCOPES[SCOPES.index(input.label) - 1] if is_read else "",
            "note": input.note + 1,
        }
        return input._replace(**{field: others[field]}) if field else input

    def _arguments(self, input: Input) -> JsonObject:
        if input.tool.startswith("search"):
            return {"query": mark(input.note) if input.note else TOPIC, "scope": input.reach}
        ids = self._ids.get((KIND_OF_TOOL[input.tool], input.note)) or [f"none-{input.note}"]
        return {"id": next(iter(ids)), "scope": input.reach, "scope_label": input.label}

    def _check_disclosure(self, input: Input, proof: str, notes: frozenset[int]) -> None:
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
            is_stored = Item(KIND_OF_TOOL[input.tool], scope, note) in self._stored
            require(fits and is_stored, "DisclosureMatchesInput", problem)

    def _read_files(self) -> set[Item]:
        found = [("conversation", *each) for each in files.conversations(self._profile)]
        for row in files.database(self._profile).rows:
            found += [("episode", row.scope, row.id, note) for note in marks(row.prompt)]
        for kind, _, id, note in found:
            self._ids.setdefault((kind, note), {})[id] = None
        return {Item(kind, scope, note) for kind, scope, _, note in found}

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
            "pending": tuple(note for job in program.worker.jobs for note in marks(job.about)),
            "stage": "asking" if program.question else "running" if program.is_busy else "idle",
            "disclosures": tuple(
                {"input": input._asdict(), "notes": marks(text)}
                for input, text in self._disclosures
            ),
            "sent": sent,
        }
        self._trace.append(Step(action, arguments, state))
