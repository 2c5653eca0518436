"""One of an editor's threads: its prompts going into a session, and the events coming out."""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import acp
from acp import schema

from generalist import core
from generalist.core import (
    ChoiceAsked,
    CommandError,
    Decision,
    Event,
    Notice,
    PermissionRequest,
    Session,
    as_prompt,
    sanitise,
)
from generalist.core._internal import kind_of, one_line
from generalist.gateway._acp import pickers
from generalist.gateway._acp.editor import EditorExtension, read_prompt
from generalist.gateway._acp.updates import UpdateTranslator

StopReason = Literal["end_turn", "max_turn_requests", "refusal", "cancelled"]

# Not "refusal", which would tell the editor that the prompt has left the conversation.
_STOP_REASONS: dict[str, StopReason] = {
    "out_of_budget": "max_turn_requests",
    "interrupted": "cancelled",
}
_FOR_TERMINALS = {"exit", "hotkeys", "thinking-display", "copy", "connect"}
_NO_SECRETS = "An editor cannot hide what is typed. Use `generalist auth login` in a terminal."
# An editor drops updates for a session until it has read the reply that names it.
_REPLY_SECONDS = 0.05
_OPTION_KINDS: dict[Decision, Any] = {
    Decision.ALLOW_ONCE: "allow_once",
    Decision.ALLOW_SCRIPT: "allow_once",
    Decision.ALLOW_CONVERSATION: "allow_always",
    Decision.ALLOW_ALWAYS: "allow_always",
    Decision.DENY_ONCE: "reject_once",
    Decision.DENY_ALWAYS: "reject_always",
}


@dataclass(frozen=True, slots=True)
class _OwnUpdates(Event):
    """Updates that no event of the session caused. They wait their turn among its events."""

    updates: Iterable[Any]


class EditorThread:
    """One of an editor's threads, and the session behind it.

    The editor sends a prompt and waits for its end, while the session sends events at its own
    pace. Those wait here, and go to the editor in order. A question becomes a permission request,
    or, if it wants text, ends the prompt so that the next one can answer it.
    """

    def __init__(
        self, id: str, session: Session, editor: EditorExtension, client: acp.Client
    ) -> None:
        self.id = id
        self._editor = editor
        self._client = client
        self._session = session
        self._connection = session.attach(lambda numbered: self._take(numbered.event))
        self._state = self._connection.state
        self._updates = UpdateTranslator(session, self._state, editor)
        self._events: deque[Event] = deque()
        self._sending: asyncio.Task[None] | None = None
        self._asking: dict[int, asyncio.Task[None]] = {}
        self._wants_text: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        """It is done, with the question's id, while the session waits for a typed answer."""
        self._end: core.TurnEnded | None = None
        self._pickers = pickers.Pickers()
        self._waiting: dict[str, str] = {}
        """The values that were picked during a turn."""
        self._told: list[Any] = []
        """The pickers as the editor last heard of them."""
        self._reported = pickers.values_in(self._state.status)
        self._commands: core.TableShown | None = None
        """The slash commands as the editor last heard of them."""

    @property
    def modes(self) -> schema.SessionModeState:
        return pickers.modes(self._state.status.policy)

    async def config_options(self) -> list[Any]:
        """The pickers as they stand, for the caller to tell the editor of."""
        await self._find_models()
        self._told = self._pickers.shown(self._values())
        return self._told

    def offer_commands(self) -> None:
        """Send the slash commands, once the editor has had time to learn of this thread."""
        asyncio.get_running_loop().call_later(_REPLY_SECONDS, self._tell_of_commands)

    def _tell_of_commands(self) -> None:
        """They change when a skill is added, a project is trusted or an MCP server connects."""
        table = self._session.commands
        if table != self._commands:
            self._commands = table
            update = schema.AvailableCommandsUpdate(available_commands=self._for_editor(table))
            self._take(_OwnUpdates([update]))

    @staticmethod
    def _for_editor(table: core.TableShown) -> list[schema.AvailableCommand]:
        offered: dict[str, schema.AvailableCommand] = {}
        for usage, summary in table.rows:
            name, _, hint = usage.removeprefix("/").partition(" ")
            takes = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint))
            command = schema.AvailableCommand(
                name=name, description=summary, input=takes if hint else None
            )
            offered.setdefault(name, command)
        return [each for name, each in offered.items() if name not in _FOR_TERMINALS]

    async def replay(self) -> None:
        self._take(_OwnUpdates(self._updates.history(tuple(self._state.messages))))
        await self._sent()

    async def prompt(self, blocks: Sequence[object]) -> StopReason:
        """It returns once the session is idle, or asks for text, which the next prompt gives."""
        line, self._editor.context = read_prompt(blocks, self._session)
        self._end = None
        if self._wants_text.done():
            self._answer_with(line)
        elif kind_of(line) == "shell" and "\n" in line:
            # An editor does not say what was pasted, and several lines most likely were.
            self._submit(as_prompt(line))
        else:
            self._submit(line)
        settled = asyncio.create_task(self._connection.ask(core.WaitUntilSettled()))
        either: list[asyncio.Future[Any]] = [settled, self._wants_text]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            await self._find_models()
            self._tell_of_commands()
            self._tell_of_options()
            self._tell_of_refused_key()
            await self._sent()
        except asyncio.CancelledError:
            self.cancel()
            raise
        finally:
            settled.cancel()
        return self._stop_reason()

    async def set_option(self, option: str, value: str) -> None:
        """Set a picker. During a turn, a model or an effort waits for the next prompt."""
        self._pickers.check(option, value)
        self._waiting.pop(option, None)
        # The state hears of a change a moment later than the session.
        status = self._session.status
        if pickers.values_in(status)[option] == value:
            return
        if status.busy and option != pickers.MODE:
            self._waiting[option] = value
            return
        self._session.start(pause_goal=True)
        self._connection.send(core.Submit(pickers.command_for(option, value)))
        if status.busy:  # The session says when the new policy holds.
            return
        await self._connection.ask(core.WaitUntilSettled())
        await self._sent()
        now = pickers.values_in(self._session.status)[option]
        if now != value:
            raise CommandError(f"The {option} is still {now}.")

    def cancel(self) -> None:
        """Stop the turn. What was queued is paused, and the session says how to go on with it."""
        self._end = core.TurnEnded("interrupted")
        self._connection.send(core.Interrupt())

    async def aclose(self) -> None:
        self.cancel()
        try:
            await self._session.aclose()
        finally:
            for task in filter(None, [self._sending, *self._asking.values()]):
                task.cancel()

    def _submit(self, line: str) -> None:
        # Starting takes up any queue or goal, which must not happen just because a thread opens.
        self._session.start()
        while self._waiting:
            self._connection.send(core.Submit(pickers.command_for(*self._waiting.popitem())))
        self._connection.send(core.Submit(line))

    def _values(self) -> dict[str, str]:
        return pickers.values_in(self._session.status) | self._waiting

    async def _find_models(self) -> None:
        """Offer what `/model` suggests, which grows when the user signs in."""
        completions = await self._connection.ask(core.Complete("/model "))
        pairs = (each.text.split() for each in completions if each.start)
        self._pickers.offer_models("/".join(pair) for pair in pairs if len(pair) == 2)

    def _tell_of_options(self) -> None:
        shown = self._pickers.shown(self._values())
        if shown != self._told:
            self._told = shown
            self._take(_OwnUpdates([schema.ConfigOptionUpdate(config_options=shown)]))

    def _tell_of_refused_key(self) -> None:
        """An editor may offer its sign-in in place of the error, which has the cause and remedy."""
        if self._end and self._end.outcome == "failed" and self._session.status.auth_failed:
            self._take(Notice(self._session.mask(self._end.reason), "error"))

    def _answer_with(self, line: str) -> None:
        id = self._wants_text.result()
        is_answer = kind_of(line) != "command"
        self._wants_text = asyncio.get_running_loop().create_future()
        self._connection.send(core.Answer(id, line if is_answer else None))
        if not is_answer:
            self._submit(line)

    def _stop_reason(self) -> StopReason:
        if self._end is None:
            return "end_turn"
        if self._end.outcome == "failed":
            kind = core.AuthFailed if self._session.status.auth_failed else core.ProviderError
            raise kind(self._session.mask(self._end.reason))
        return _STOP_REASONS.get(self._end.outcome, "end_turn")

    def _take(self, event: Event) -> None:
        match event:
            case core.TurnEnded() if not (self._end and self._end.outcome == "interrupted"):
                self._end = event
            case core.StatusReported(status) if pickers.values_in(status) != self._reported:
                self._reported = pickers.values_in(status)
                self._tell_of_options()
            case core.StatusChanged() if self._commands:
                self._tell_of_commands()
            case core.TextAsked(id, secret=True):
                self._connection.send(core.Answer(id, None))
                event = Notice(_NO_SECRETS)
            case core.TextAsked(id, title, initial):
                self._wants_text.set_result(id)
                event = Notice("\n\n".join(filter(None, [title, initial, "(Reply to answer.)"])))
            case core.QuestionClosed(id) if self._wants_text.done():
                if self._wants_text.result() == id:
                    self._wants_text = asyncio.get_running_loop().create_future()
        self._events.append(event)
        if self._sending is None:
            self._sending = asyncio.create_task(self._send())

    async def _sent(self) -> None:
        while self._sending:
            await asyncio.shield(self._sending)

    async def _send(self) -> None:
        try:
            while self._events:
                event = self._next_event()
                self._follow_question(event)
                updates = (
                    event.updates if isinstance(event, _OwnUpdates) else self._updates.of(event)
                )
                for update in updates:
                    with suppress(ConnectionError):
                        await self._client.session_update(session_id=self.id, update=update)
        finally:
            self._sending = None

    def _next_event(self) -> Event:
        """Pieces of text that wait side by side go as one, so a slow editor never falls behind."""
        first = self._events.popleft()
        if not isinstance(first, core.TextDelta | core.ReasoningDelta | core.ToolOutput):
            return first
        pieces = [first.text]
        blank = replace(first, text="")
        while self._events:
            following = self._events[0]
            if not isinstance(following, type(first)) or replace(following, text="") != blank:
                break
            pieces.append(following.text)
            self._events.popleft()
        return replace(first, text="".join(pieces))

    def _follow_question(self, event: Event) -> None:
        match event:
            case core.PermissionAsked(id, request):
                subject = self._updates.view_of(request.call).for_permission(request.title)
                options = _permission_options(request)
                self._asking[id] = asyncio.create_task(self._ask(id, subject, options))
            case core.ChoiceAsked(id):
                self._asking[id] = asyncio.create_task(self._ask(id, *_choice(event)))
            case core.QuestionClosed(id) if id in self._asking:
                self._asking.pop(id).cancel()

    async def _ask(
        self, id: int, subject: schema.ToolCallUpdate, options: list[schema.PermissionOption]
    ) -> None:
        """Anything but one of the options is a no."""
        answer = None
        try:
            with suppress(acp.RequestError, ConnectionError, ValueError):
                reply = await self._client.request_permission(
                    session_id=self.id, tool_call=subject, options=options
                )
                answer = getattr(reply.outcome, "option_id", None)
        finally:
            self._connection.send(core.Answer(id, answer))


def _permission_options(request: PermissionRequest) -> list[schema.PermissionOption]:
    return [
        _option(each.value, request.label(each), _OPTION_KINDS[each]) for each in request.choices
    ]


def _choice(question: ChoiceAsked) -> tuple[schema.ToolCallUpdate, list[schema.PermissionOption]]:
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
