"""Playing a schedule: the user, the provider, the tools, the clock, the disk and the power."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

from generalist.conformance._checking.subject import Schedule, Violation
from generalist.conformance._runtime import disk
from generalist.conformance._runtime.process import MOST_STEPS, Process
from generalist.conformance._runtime.record import (
    Answered,
    Crashed,
    Deleted,
    Drained,
    Interrupted,
    QueueResumed,
    Record,
    Submitted,
)
from generalist.core import Decision, StorageError

_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def run(schedule: Schedule) -> Record:
    """Each step is the name of a method of `World`, and then its arguments."""
    with (
        tempfile.TemporaryDirectory(prefix="generalist-", dir=_IN_MEMORY) as folder,
        patch("time.strftime", lambda *_: "It is always today."),
    ):
        world = World(Path(folder))
        try:
            for name, *arguments in schedule:
                world.take(getattr(world, name), *arguments)
            world.drain()
        finally:
            world.dispose()
    return world.record


class World:
    """A step that does not apply does nothing. None runs a callback unless it says so."""

    def __init__(self, folder: Path) -> None:
        self.record: Record = []
        self._folder = folder
        self._histories = (folder / str(number) for number in itertools.count())
        self._lines = itertools.count(1)
        self._replies = itertools.count(1)
        self._history = next(self._histories)
        self._answered = 0
        self._start()

    def take(self, step: Callable[..., object], *arguments: object) -> object:
        """Take a step, and start the program again if that was the end of it."""
        with self._process.loop.running():
            result = step(*arguments)
        if not self._process.alive:
            self.dispose()
            self._start()
        return result

    def drain(self) -> None:
        """Be fair: give the program all that it waits for, until it waits for nothing."""
        for _ in range(MOST_STEPS // 20):
            if not self.take(self._oblige):
                break
        process = self._process
        with process.loop.running():
            settled = process.loop.create_task(process.session.settled())
            self.settle()
            process.end(Drained(settled.done()))

    def dispose(self) -> None:
        with self._process.loop.running():
            self._process.dispose()

    # The user.

    def prompt(self) -> None:
        """It is a steer if a turn is running."""
        self._submit(f"prompt {next(self._lines)}")

    def follow_up(self) -> None:
        self._submit(f"prompt {next(self._lines)}", follow_up=True)

    def mention(self) -> None:
        """A prompt that names a file, and so has to wait for a thread."""
        (self._folder / "notes.txt").write_text("Notes.")
        self._submit(f"prompt {next(self._lines)} @notes.txt")

    def goal(self) -> None:
        self._submit(f"/goal goal {next(self._lines)}")

    def command(self, line: str) -> None:
        self._submit(line)

    def delete(self, place: int) -> None:
        process = self._process
        if (items := process.session.queue.items) and not process.exit:
            item = items[place % len(items)]
            process.note(Deleted(item))
            process.session.queue.delete(item.id)
            process.look()

    def answer(self, decision: str | None, questions_ago: int = 0) -> None:
        process = self._process
        if questions_ago < len(process.questions) and not process.exit:
            question = process.questions[-1 - questions_ago]
            chosen = Decision(decision) if decision else None
            process.note(Answered(question.id, question.request.call.id, chosen))
            process.session.answer(question.id, decision)
            self._answered = max(self._answered, question.id)

    def interrupt(self) -> None:
        if not self._process.exit:
            self._process.note(Interrupted())
            self._process.session.interrupt()
            self._process.look()

    def resume(self) -> bool:
        process = self._process
        if not process.session.queue.paused or process.exit:
            return False
        process.note(QueueResumed())
        process.session.queue.resume()
        process.look()
        return True

    def exit(self) -> None:
        self._process.begin_exit()

    # The provider, the tools and the clock.

    def reply(self, kind: str) -> bool:
        return self._process.provider.reply(kind)

    def finish(self, succeeds: bool) -> bool:
        return any(tool.finish(succeeds) for tool in self._process.tools)

    def tick(self) -> bool:
        return self._process.loop.tick()

    # The machine.

    def callbacks(self, most: int) -> None:
        """Run callbacks, and leave the disk waiting."""
        for _ in range(most):
            if not (self._process.alive and self._process.step()):
                return

    def settle(self, most: int = MOST_STEPS) -> None:
        """Run callbacks, and a disk job whenever there is none."""
        process = self._process
        for _ in range(most):
            if not (process.alive and (process.step() or process.write())):
                return

    def write(self, error: str | None = None) -> None:
        self._process.write(error)

    def outage(self, error: str, most: int) -> None:
        """As `settle`, but every write fails."""
        process = self._process
        for _ in range(most):
            if not (process.alive and (process.step() or process.write(error))):
                return

    def crash(self) -> None:
        """The next process gets a copy of the files as they now are, out of this one's reach."""
        if self._process.alive:
            self._process.end(Crashed())
            self._history = next(self._histories)
            if self._process.history.exists():
                shutil.copytree(self._process.history, self._history)

    def tear(self, percent: int) -> None:
        """Crash in the middle of the next disk job's write."""
        with disk.tearing(percent, self.crash):
            self._process.write()

    def _start(self) -> None:
        self._process = Process(self._history, self.record, self._replies)
        self._answered = 0
        with self._process.loop.running():
            try:
                self._process.open(self._folder)
            except StorageError as error:
                raise Violation(f"Recoverable: the journal cannot be opened. {error}") from error

    def _submit(self, line: str, *, follow_up: bool = False) -> None:
        if not self._process.exit:
            self._process.note(Submitted(line, follow_up))
            self._process.session.submit(line, follow_up=follow_up)
            self._process.look()

    def _oblige(self) -> bool:
        process = self._process
        self.settle()
        if not process.alive:
            return True
        if process.questions and process.questions[-1].id > self._answered and not process.exit:
            self.answer(Decision.ALLOW_ONCE)
            return True
        wanted = "goal_met" if process.session.status.goal else "text"
        return self.reply(wanted) or self.finish(True) or self.tick() or self.resume()
