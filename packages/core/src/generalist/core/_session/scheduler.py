"""What runs when: a submitted line now or later, and then the goal."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

from generalist.core._errors import CommandError, GeneralistError, StorageError
from generalist.core._events import Event, Notice
from generalist.core._log.entries import QueueItem
from generalist.core._messages import UserMessage
from generalist.core._protocol.events import BusyChanged, CommandStarted, DraftRestored
from generalist.core._protocol.lines import kind_of
from generalist.core._session.commands.catalogue import (
    commands_with,
    parse_command,
    with_listed_name,
)
from generalist.core._session.commands.command import Command
from generalist.core._session.goal import CONTINUE
from generalist.core._session.parts import SessionParts
from generalist.core._session.run_state import Phase

_NOT_QUEUED = 0
"""The id of a line that runs at once. The queue's own ids begin at 1."""


class Scheduler:
    """Runs one piece of a session's work at a time, and picks the next when it ends.

    The order is: the extensions' start-up, then the queue, then the goal. Only commands that are
    `immediate`, such as `/queue`, or that steer a turn, as `/policy` does, run beside other work.
    The scheduler moves the session from one `Phase` to the next, and a failure in any work becomes
    a notice and never ends the session.
    """

    def __init__(self, parts: SessionParts) -> None:
        self._parts = parts
        self._state = parts.state
        self._emit = parts.emit
        self._queue = parts.queue
        self._goal = parts.goal
        self._turns = parts.turns
        self._task: asyncio.Task[None] | None = None
        self._immediate_tasks: set[asyncio.Task[None]] = set()
        self._feedback: list[str] = []
        """What the user said with a denial, until the turn that the denial ends is over."""

    @property
    def commands(self) -> tuple[Command, ...]:
        """Those that there are now. An extension may gain some, as when a server connects."""
        return commands_with(self._parts.toolset.extensions)

    @property
    def busy(self) -> bool:
        return self._task is not None

    def start(self) -> None:
        """Start the extensions, and then whatever is waiting."""
        if startup := self._parts.host.startup():
            self._begin(Phase.STARTING_UP, startup)
        else:
            self._begin_next()
        if self.busy:
            self._emit(BusyChanged(True))

    def wake(self) -> None:
        """If the session is idle, start on whatever has become ready to run."""
        if self._state.phase is Phase.IDLE:
            self._begin_next()
            if self.busy:
                self._emit(BusyChanged(True))

    def submit(self, line: str, *, follow_up: bool, queued: bool = False) -> None:
        """Run the line now if nothing is ahead of it. With `queued`, it is always stored first."""
        if line.lstrip().startswith("/"):
            line = with_listed_name(line, self.commands)
        kind = kind_of(line)
        if kind == "command" and self._handle_at_once(line, may_steer=not (follow_up or queued)):
            return
        if kind == "prompt":
            self._goal.resume()
        if follow_up and kind == "prompt" and self._queue.paused and not self.busy:
            # It may have been written while the turn still ran, to come after what is now paused.
            self._queue.add(line, "follow_up", paused=True)
            self._queue.explain_pause()
        elif queued or self._state.phase is not Phase.IDLE or self._queue.unpaused:
            self._queue.add(line, "steer" if self._may_steer() and not follow_up else "follow_up")
        else:
            self._begin_item(QueueItem(_NOT_QUEUED, line, "follow_up"))
            self._emit(BusyChanged(True))
        self.wake()

    def submit_after_denial(self, prompt: str) -> None:
        """Submit it once the denied work has ended. Any sooner, that ending would pause it."""
        if self.busy:
            self._feedback.append(prompt)
        else:
            self.submit(prompt, follow_up=False)

    def interrupt(self) -> None:
        self._queue_feedback()
        if self.busy:
            self._goal.pause()
            # To interrupt the start is to stop waiting for slow servers, and get to the prompt.
            if self._state.phase is not Phase.STARTING_UP:
                self._queue.pause()
        self._cancel_tasks()

    async def stop_turn(self) -> bool:
        """Interrupt a running turn, and wait until it has ended. Returns whether there was one."""
        turn = self._task
        if not (turn and self._state.phase is Phase.IN_TURN):
            return False
        self.interrupt()
        await asyncio.wait([turn])
        return True

    def close(self) -> None:
        """Cancel what is running, and start nothing more."""
        self._queue_feedback()
        self._state.move_to(Phase.CLOSED)
        self._parts.policies.drop_waiting_change()
        self._cancel_tasks()

    async def settled(self) -> None:
        """Wait until nothing is running."""
        while tasks := [*self._tasks(), *self._parts.policies.tasks]:
            await asyncio.wait(tasks)
            await asyncio.sleep(0)  # The callback of a task that ended may begin another.

    def _may_steer(self) -> bool:
        # What is typed after a queued /clear or /model is meant for the state that they leave.
        only_prompts_wait = all(kind_of(item.text) == "prompt" for item in self._queue.unpaused)
        return self._state.phase is Phase.IN_TURN and only_prompts_wait

    def _handle_at_once(self, line: str, *, may_steer: bool) -> bool:
        """Deal with a command that is mistyped or need not wait. Returns whether it was one."""
        try:
            command, _ = self._parse(line)
        except CommandError as error:
            if self._state.phase is Phase.STARTING_UP and ":" in line.split()[0]:
                return False  # A name such as /server:prompt is known once the start-up is over.
            self._emit(Notice(str(error), "error"))
            return True
        steers = command.steers and may_steer and self._state.phase is Phase.IN_TURN
        if not (command.immediate or steers):
            return False
        work = self._report_failure(self._run_command(line), pauses_queue=steers)
        task = asyncio.create_task(work)
        self._immediate_tasks.add(task)
        task.add_done_callback(self._immediate_tasks.discard)
        return True

    def _parse(self, line: str) -> tuple[Command, str]:
        command, argument = parse_command(line, self.commands)
        allowed = self._state.allowed_commands
        if allowed is not None and command.name not in allowed:
            raise CommandError(f"{command.name} cannot be used here. /help lists what can.")
        return command, argument

    def _begin_next(self) -> None:
        if self._state.phase is Phase.CLOSED:
            return
        # Steers that their turn ended too soon to take go first, so that they enter together.
        waiting = sorted(self._queue.ready, key=lambda item: item.mode != "steer")
        if waiting:
            self._begin_item(waiting[0])
        elif self._goal.active and not self._queue.items:
            self._begin(Phase.IN_TURN, self._continue_goal())
        else:
            self._state.move_to(Phase.IDLE)

    def _begin_item(self, item: QueueItem) -> None:
        if kind_of(item.text) == "prompt":
            self._begin(Phase.IN_TURN, self._run_prompt(item))
        else:
            self._begin(Phase.IN_COMMAND, self._run_queued_command(item))

    def _begin(self, phase: Phase, work: Awaitable[object]) -> None:
        self._state.move_to(phase)
        pauses_queue = phase is not Phase.STARTING_UP
        self._task = asyncio.create_task(self._report_failure(work, pauses_queue=pauses_queue))
        self._task.add_done_callback(self._on_done)

    def _on_done(self, task: asyncio.Task[None]) -> None:
        if self._feedback:
            self._goal.resume()  # Any prompt does that.
            self._queue_feedback()
        if self._state.pauses_goal_after_work:
            self._goal.pause_for_good()
        self._task = None
        self._begin_next()
        if not self.busy:
            self._emit(BusyChanged(False))

    def _queue_feedback(self) -> None:
        while self._feedback:
            self._queue.add(self._feedback.pop(0), "follow_up")

    def _tasks(self) -> list[asyncio.Task[None]]:
        tasks = list(self._immediate_tasks)
        if self._task:
            tasks.append(self._task)
        return tasks

    def _cancel_tasks(self) -> None:
        for task in self._tasks():
            # A task that is cancelled before its first step never gets to tidy up.
            asyncio.get_running_loop().call_soon(task.cancel)

    async def _run_prompt(self, item: QueueItem) -> None:
        try:
            message = await self._turns.compose(item.text, item.id or None)
        except BaseException:
            # The prompt was not sent, so it goes back to the user or waits for the next start.
            if self._state.phase is not Phase.CLOSED:
                self._emit(DraftRestored(self._queue.restore(item.id) or item.text))
            elif item.id == _NOT_QUEUED:
                self._queue_first(item.text)
            raise
        if self._still_wanted(item):
            await self._take_turn(message)

    def _queue_first(self, prompt: str) -> None:
        """Queue a prompt ahead of all that was typed after it. Only a steer precedes steers."""
        behind = self._queue.items
        self._queue.add(prompt, "steer")
        if behind:
            self._queue.move(self._queue.items[-1].id, 0)

    async def _continue_goal(self) -> None:
        if self._goal.active:  # It may have been cleared or paused since it was picked.
            self._goal.count_turn()
            await self._take_turn(CONTINUE)
            await self._turns.pause_goal_if_spent()

    async def _take_turn(self, message: UserMessage) -> None:
        with suppress(GeneralistError):  # `TurnEnded` has told the user of it.
            await self._turns.run_turn(message)

    async def _run_queued_command(self, item: QueueItem) -> None:
        if not self._still_wanted(item):
            return
        # It leaves the queue on disk first, so that a crash cannot make it run twice.
        if self._queue.delete(item.id):
            with suppress(StorageError):
                await self._parts.conversation.saved()
        if kind_of(item.text) == "command":
            await self._run_command(item.text)
        else:
            await self._parts.shell.run(item.text)

    def _still_wanted(self, item: QueueItem) -> bool:
        """The user may have changed the queue since the item was picked."""
        return item.id == _NOT_QUEUED or item in self._queue.ready

    async def _run_command(self, line: str) -> None:
        command, argument = self._parse(line)
        self._emit(CommandStarted(line.strip()))
        result = await command.run(self._parts, argument)
        if isinstance(result, Event):
            self._emit(result)
        elif result is not None:
            self._emit(Notice(result))
        self.wake()

    async def _report_failure(self, work: Awaitable[object], *, pauses_queue: bool) -> None:
        try:
            await work
        except GeneralistError as error:
            self._emit(Notice(str(error), "error"))
        except Exception as error:
            self._goal.pause()
            self._emit(Notice(f"That failed unexpectedly: {error!r}", "error"))
            problem = {"message": "A session's work failed", "exception": error}
            asyncio.get_running_loop().call_exception_handler(problem)
        else:
            return
        # Queued prompts may depend on the command that failed, such as a stricter /policy.
        if pauses_queue and any(kind_of(item.text) != "command" for item in self._queue.unpaused):
            self._queue.pause()
