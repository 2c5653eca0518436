"""From item to item, until the list, the budget or the luck runs out."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from generalist.core import ConfigError, StorageError, TurnEnded, sanitise
from generalist.core._internal import EventListener, TurnOutcome, decode, one_line
from generalist.gateway._autonomous.attempt import Attempt, Purse, Verdict
from generalist.gateway._autonomous.todo import Item, TodoList
from generalist.gateway._autonomous.workshop import Workshop
from generalist.gateway._sessions import Sessions, SessionSettings

_LARGEST_LIST = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Autonomous:
    """Works through the `TODO.md` of `project` in a copy at `folder`, committing to `branch`.

    `seconds` and `dollars` are for the whole run. `say` gets a line at each step.
    """

    sessions: Sessions
    settings: SessionSettings
    project: Path
    folder: Path
    test: str
    branch: str
    say: Callable[[str], None]
    listener: EventListener | None = None
    most_items: int | None = None
    most_failures: int = 3
    seconds: float | None = None
    dollars: float | None = None

    async def run(self) -> TurnEnded:
        """It ends as `done`, `failed` or `out_of_budget`. Raises `ConfigError`, `StorageError`."""
        workshop = await asyncio.to_thread(Workshop, self.project, self.folder, self.branch)
        name, todo = _read_list(self.project)
        with workshop.occupied():
            if moved := await asyncio.to_thread(workshop.prepare):
                self.say(f"An item was cut short. The ignored files made since are in {moved}.")
            if workshop.is_continuing:
                earlier = await asyncio.to_thread(workshop.read, name)
                todo.tick_those_done_in(TodoList.from_bytes(earlier))
            self.say(f"Working on the branch {self.branch}, in a copy at {self.folder}.")
            if workshop.commits_lacking:
                self.say(
                    f"It goes on from earlier work, and lacks {workshop.commits_lacking} of your "
                    f"commits. To start from those, delete it: git branch -D {self.branch}"
                )
            waiting = [item for item in todo.items if not item.is_done]
            try:
                return await self._work_through(workshop, name, todo, waiting)
            except asyncio.CancelledError:
                self.say(f"Interrupted. {_end(waiting, 'interrupted', '').answer}")
                raise

    @asynccontextmanager
    async def _attempt(self, workshop: Workshop, purse: Purse, name: str) -> AsyncIterator[Attempt]:
        opened = await self.sessions.open(self.folder, self.settings)
        async with opened.session:
            yield Attempt(opened, workshop, purse, name, self.test, self.say, self.listener)

    async def _work_through(
        self, workshop: Workshop, name: str, todo: TodoList, waiting: list[Item]
    ) -> TurnEnded:
        purse = Purse(self.seconds, self.dollars)
        failures = 0
        if waiting:
            async with self._attempt(workshop, purse, name) as attempt:
                await attempt.try_the_test()
            await asyncio.to_thread(workshop.settle)
        for count, item in enumerate(waiting):
            if spent := purse.exhausted or ("items" if count == self.most_items else ""):
                return _end(waiting, "out_of_budget", f"Stopped at the limit on {spent}.")
            self.say(f"Item {count + 1} of {len(waiting)}: {one_line(item.title, 200)}")
            await asyncio.to_thread(workshop.begin_item)
            with_tick = partial(_with_list, workshop, name, _ticked(todo, item))
            try:
                async with self._attempt(workshop, purse, name) as attempt:
                    verdict = await attempt.make(todo.task(item), with_tick)
            except asyncio.CancelledError:
                with suppress(StorageError):  # The next run would see to it.
                    await asyncio.to_thread(workshop.roll_back)
                raise
            if verdict.is_fatal:
                await asyncio.to_thread(workshop.roll_back)
                return _end(waiting, "failed", verdict.reason)
            self.say(await asyncio.to_thread(_record, workshop, name, todo, item, verdict))
            failures = 0 if item.is_done else failures + 1
            if failures and purse.exhausted:
                return _end(waiting, "out_of_budget", f"Stopped at the limit on {purse.exhausted}.")
            if failures == self.most_failures and item is not waiting[-1]:
                return _end(waiting, "failed", f"Stopped after {failures} failures in a row.")
        if all(item.is_done for item in waiting):
            return _end(waiting, "done", "")
        return _end(waiting, "failed", f"{name} on the branch says why the others are not done.")


def _ticked(todo: TodoList, item: Item) -> TodoList:
    """A copy of the list, as it will be if the item passes."""
    copy, copied_item = deepcopy((todo, item))
    copy.tick(copied_item)
    return copy


def _with_list(workshop: Workshop, name: str, todo: TodoList, tree: str | None) -> str:
    return workshop.with_file(tree, name, bytes(todo))


def _record(workshop: Workshop, name: str, todo: TodoList, item: Item, verdict: Verdict) -> str:
    if verdict.tree:
        todo.tick(item)
        subject = item.title
        outcome = "Committed as {}."
    else:
        item.note = one_line(verdict.reason, 300)
        subject = f"Note why this is not done: {item.title}"
        outcome = "Rolled back, and noted in {}:"
    message = f"{one_line(subject, 72)}\n\n{sanitise(verdict.details or verdict.reason)}\n"
    commit = workshop.commit(verdict.tree or _with_list(workshop, name, todo, None), message)
    (workshop.settle if verdict.tree else workshop.roll_back)()
    return f"{outcome.format(commit)} {item.note}".strip()


def _end(items: list[Item], outcome: TurnOutcome, reason: str) -> TurnEnded:
    done = sum(item.is_done for item in items)
    summary = f"Done: {done} of {len(items)}." if items else "Every item is done already."
    return TurnEnded(outcome, summary, reason)


def _read_list(project: Path) -> tuple[str, TodoList]:
    """As it is now, committed or not."""
    found = sorted(p for p in project.iterdir() if p.name.lower() == "todo.md" and p.is_file())
    if not found:
        raise ConfigError(f"{project} has no TODO.md. Write one, with lines like: - [ ] the task")
    path = found[0]
    if not path.resolve().is_relative_to(project):
        raise ConfigError(f"{path} is a link that leads out of the project. Make it a file.")
    if path.stat().st_size > _LARGEST_LIST or decode(data := path.read_bytes()) is None:
        raise ConfigError(f"{path} must be text, of at most 1 MB.")
    try:
        todo = TodoList.from_bytes(data)
    except UnicodeError as error:
        raise ConfigError(f"{path} is damaged ({error}). Save it again.") from None
    if not todo.items:
        raise ConfigError(f"{path} has no items. Write each as a line like: - [ ] the task")
    return path.name, todo
