"""What runs when: a submitted line now or later, and then the goal."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

from generalist.core._commands.catalogue import commands_with, parse_command
from generalist.core._commands.command import Command
from generalist.core._errors import CommandError, GeneralistError, StorageError
from generalist.core._events import Event, Notice
from generalist.core._log.entries import QueueItem
from generalist.core._messages import UserMessage
from generalist.core._protocol.events import BusyChanged, CommandStarted, DraftRestored
from generalist.core._protocol.lines import kind_of
from generalist.core._session.controls import Controls
from generalist.core._session.goal import CONTINUE
from generalist.core._session.worker import Job, Worker

_NOT_QUEUED = 0


class Dispatcher:
    def __init__(self, controls: Controls) -> None:
        self._controls = controls
        self._emit = controls.emit
        self._queue = controls.queue
        self._goal = controls.goal
        self._turns = controls.turns
        self.commands = commands_with(controls.hosting.toolset.extensions)
        self.worker = Worker(self._next_job, lambda busy: self._emit(BusyChanged(busy)))
        self._unqueued: QueueItem | None = None
        self._turn_is_next = False
        self._is_starting_up = False

    def submit(self, line: str, *, follow_up: bool, queued: bool = False) -> None:
        if kind_of(line) == "command" and self._settle_command(line):
            return
        if kind_of(line) == "prompt":
            self._goal.resume()
        if follow_up and kind_of(line) == "prompt" and self._queue.paused and not self.worker.busy:
            # It may have been written while the turn still ran, to come after what is now paused.
            self._queue.add(line, "follow_up", paused=True)
            self._queue.explain_pause()
        elif queued or self.worker.busy or self.worker.stopped or self._queue.unpaused:
            # What is typed after /clear or /model is meant for the state that they leave.
            follow_up |= any(kind_of(item.text) != "prompt" for item in self._queue.unpaused)
            in_turn = self._turn_is_next or self._turns.running
            self._queue.add(line, "steer" if in_turn and not follow_up else "follow_up")
        else:
            self._unqueued = QueueItem(_NOT_QUEUED, line, "follow_up")
        self.worker.wake()

    def interrupt(self) -> None:
        if self.worker.busy:
            self._goal.pause()
            # To interrupt the start is to stop waiting for slow servers, and get to the prompt.
            if not self._is_starting_up:
                self._queue.pause()
        self.worker.interrupt()

    def _settle_command(self, line: str) -> bool:
        """Deal with a command that is mistyped or need not wait. Returns whether it was one."""
        try:
            command, _ = self._parse(line)
        except CommandError as error:
            self._emit(Notice(str(error), "error"))
            return True
        if command.immediate:
            self.worker.aside(self._reporting(self._run_command(line), pauses_queue=False))
        return command.immediate

    def _parse(self, line: str) -> tuple[Command, str]:
        command, argument = parse_command(line, self.commands)
        if (only := self._controls.only_commands) is not None and command.name not in only:
            raise CommandError(f"{command.name} cannot be used here. /help lists what can.")
        return command, argument

    def _next_job(self) -> Job | None:
        startup = self._controls.hosting.startup()
        self._is_starting_up = startup is not None
        if startup:
            return self._reporting(startup, pauses_queue=False)
        # Steers that outlived their turn go first, and so still enter together.
        waiting = sorted(self._queue.ready, key=lambda item: item.mode != "steer")
        item = self._unqueued or next(iter(waiting), None)
        self._unqueued = None
        if item:
            self._turn_is_next = kind_of(item.text) == "prompt"
            return self._reporting((self._prompt if self._turn_is_next else self._order)(item))
        self._turn_is_next = self._goal.active and not self._queue.items
        return self._reporting(self._continue_goal()) if self._turn_is_next else None

    async def _prompt(self, item: QueueItem) -> None:
        try:
            message = await self._turns.compose(item.text, item.id or None)
        except BaseException:
            if not self.worker.stopped:
                self._emit(DraftRestored(self._queue.restore(item.id) or item.text))
            elif item.id == _NOT_QUEUED:
                self._put_first(item.text)
            raise
        if self._still_wanted(item):
            await self._turn(message)

    def _put_first(self, prompt: str) -> None:
        """Queue a prompt ahead of all that is typed after it. Only a steer precedes steers."""
        behind = self._queue.items
        self._queue.add(prompt, "steer")
        if behind:
            self._queue.move(self._queue.items[-1].id, 0)

    async def _continue_goal(self) -> None:
        if self._goal.active:  # it may have been cleared or paused since this was picked
            await self._turn(CONTINUE)

    async def _order(self, item: QueueItem) -> None:
        """Carry out a slash command or a shell command."""
        if not self._still_wanted(item):
            return
        # Off the queue and on disk first, so that a crash cannot make it run twice.
        if self._queue.delete(item.id):
            with suppress(StorageError):
                await self._controls.conversation.saved()
        if kind_of(item.text) == "command":
            await self._run_command(item.text)
        else:
            await self._turns.run_shell(item.text)

    def _still_wanted(self, item: QueueItem) -> bool:
        """The user may have changed the queue since the item was picked."""
        return item.id == _NOT_QUEUED or item in self._queue.ready

    async def _turn(self, message: UserMessage) -> None:
        with suppress(GeneralistError):  # `TurnEnded` has told of it
            await self._turns.take(message)

    async def _run_command(self, line: str) -> None:
        command, argument = self._parse(line)
        self._emit(CommandStarted(line.strip()))
        answer = await command.run(self._controls, argument)
        if answer is not None:
            self._emit(answer if isinstance(answer, Event) else Notice(answer))
        self.worker.wake()

    async def _reporting(self, work: Awaitable[object], *, pauses_queue: bool = True) -> None:
        try:
            await work
        except GeneralistError as error:
            self._emit(Notice(str(error), "error"))
        except Exception as error:
            self._goal.pause()
            self._emit(Notice(f"That failed unexpectedly: {error!r}", "error"))
            problem = {"message": "A session's job failed", "exception": error}
            asyncio.get_running_loop().call_exception_handler(problem)
        else:
            return
        # A prompt may count on the policy or the conversation that this was to bring about.
        if pauses_queue and any(kind_of(item.text) != "command" for item in self._queue.unpaused):
            self._queue.pause()
