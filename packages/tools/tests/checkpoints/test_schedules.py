"""Two sessions, a user, undo, redo and kills, in seeded random orders, on real files.

Every write puts a new line in a file, and the test knows who wrote each line. So it can tell
whether a command has lost a line of somebody else's. The user acts at any time but in the instant
that a script is at work, when nothing could tell their writes from the script's.
"""

import asyncio
import io
import itertools
import os
import random
import shutil
from collections import Counter

import pytest

from generalist.core import (
    Agent,
    AssistantMessage,
    ChoiceAsked,
    Conversation,
    Gate,
    Notice,
    PermissionAsked,
    Session,
    StorageError,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
)
from generalist.tools import GitCheckpoints

PLAIN = ["a", "b", "src/c"]
IGNORED = [".env", "data/d"]
PATHS = PLAIN + IGNORED
BATCHES = 20
SCHEDULES_IN_BATCH = 100


class Killed(StorageError):
    pass


class MortalStore(GitCheckpoints):
    """Once it is dead it stores nothing more, as if its process were gone."""

    is_dead = False
    dies_after_restoring = False

    async def end(self, *arguments, **options):
        if not self.is_dead:
            await super().end(*arguments, **options)

    async def revert(self, *arguments, **options):
        done = await super().revert(*arguments, **options)
        if self.dies_after_restoring:
            raise Killed("killed")
        return done


class Step:
    """A tool that does whatever the schedule has next."""

    def __init__(self, spec, work):
        self.spec = spec
        self.run = work

    def validate(self, arguments):
        pass


class Terminal:
    """One session, and its model. It can be killed, and started again from its log."""

    name = model = "random"

    def __init__(self, world, owner):
        self.world = world
        self.owner = owner
        self.start(())

    def start(self, entries, attended=True):
        root = self.world.root
        put = ToolSpec("put", "", {}, writes=lambda arguments: root / arguments["path"])
        self.put = Step(put, self._put)
        script = Step(ToolSpec("script", "", {}, bridges=(put,)), self._script)
        self.store = MortalStore(root, root.with_name("profile") / "checkpoints/scope")
        self.log = Conversation(entries)
        self.log_at_death = None
        agent = Agent(self, [script], gate=Gate(), conversation=self.log)
        self.session = Session(agent, cwd=root, checkpoints=self.store)
        self.session.subscribe(self._on_event)
        self.session.start(attended=attended)

    async def restart(self, attended=True):
        entries = self.log_at_death or self.log.snapshot()
        await self.session.aclose()
        self.start(entries, attended)

    async def send(self, line, answers=("leave", "all", "cancel")):
        self.answers = answers
        self.said = ""
        self.answer = None
        self.session.submit(line)
        await self.session.settled()

    async def take_turn(self, other=None):
        self.other = other
        self.prompt = f"turn {next(self.world.numbers)}"
        await self.send(self.prompt)
        if self.log_at_death:
            await self.restart()

    async def stream(self, request):
        world = self.world
        await self._let_others_act()
        goes_on = not isinstance(request.messages[-1], ToolResult) or world.chance(0.3)
        if goes_on and not self.log_at_death:
            yield AssistantMessage(
                (ToolCall("", "script", {"code": f"{PATHS} {next(world.numbers)}"}),)
            )
        else:
            yield AssistantMessage((Text("Done."),))

    async def aclose(self):
        pass

    async def _let_others_act(self):
        if self.world.chance(0.3):
            self.world.user_acts()
        if self.other and self.world.chance(0.15):
            await self.other.take_turn()

    async def _script(self, arguments, context):
        world = self.world
        world.scripts_at_work += 1
        for _ in range(world.random.randint(1, 3)):
            if world.chance(0.25):
                world.scripts_at_work -= 1  # It waits for the user's permission.
                await context.call(self.put, {"path": world.random.choice(PATHS)})
                world.scripts_at_work += 1
            else:
                world.agent_acts(self)
            await self._let_others_act()
        world.scripts_at_work -= 1
        if world.chance(0.08):
            world.seen["kill in a call"] += 1
            self.log_at_death = self.log.snapshot()
            self.store.is_dead = True
            await self.store.aclose()
        return "ok"

    async def _put(self, arguments, context):
        self.world.agent_acts(self, "write", arguments["path"])
        return "ok"

    def _on_event(self, event):
        if isinstance(event, PermissionAsked):
            if self.world.chance(0.2):
                self.world.user_acts()
            self.session.answer(event.id, "allow_once")
        elif isinstance(event, ChoiceAsked):
            self.answer = self.world.random.choice(self.answers)
            self.session.answer(event.id, self.answer)
        elif isinstance(event, Notice):
            self.said += f"{event.text}\n"

    @property
    def shown_as_doubtful(self):
        lines = self.said.partition("is not the agent's.\n")[2].split("\n")
        doubts = itertools.takewhile(lambda line: ": " in line and " back" not in line[:13], lines)
        return {name for line in doubts for name in line.rpartition(": ")[2][:-1].split(", ")}


class World:
    def __init__(self, base, seed, seen, downloads):
        self.downloads = downloads
        self.random = random.Random(seed)
        self.seen = seen
        self.root = base / "project"
        self.root.mkdir(parents=True)
        self.numbers = itertools.count()
        self.scripts_at_work = 0
        self.writers = {}
        """Who wrote each line, in which turn, and where."""
        self.given_up = set()
        """The lines that a session has removed itself, or was allowed to, with that session."""
        self.story = [f"seed {seed}"]
        (self.root / ".gitignore").write_text("/.env\ndata/\n")
        for path in self.random.sample(PATHS, 4):
            self.write(self.root / path, "user")

    def chance(self, probability):
        return self.random.random() < probability

    def write(self, path, writer, turn="", mode="w"):
        line = f"line {next(self.numbers)}"
        self.writers[line] = writer, turn, path
        path.parent.mkdir(exist_ok=True)
        with path.open(mode) as file:
            file.write(f"{line}\n")

    def lines(self):
        """Each line in the project, with the files that hold it."""
        found = {}
        for path in PATHS:
            if (self.root / path).exists():
                for line in (self.root / path).read_text().splitlines():
                    found.setdefault(line, set()).add(path)
        return found

    def user_acts(self):
        if self.scripts_at_work:
            return
        path = self.root / self.random.choice(PATHS)
        action = self.random.choice(["w", "a", "delete"])
        self.story.append(f"user: {action} {path.name}")
        if action == "delete":
            path.unlink(missing_ok=True)
        else:
            self.write(path, "user", mode=action)

    def agent_acts(self, terminal, action=None, name=None):
        action = action or self.random.choice(
            ["write", "write", "append", "delete", "move", "move", "copy and delete", "fetch"]
        )
        source, target = (self.root / path for path in self.random.sample(PATHS, 2))
        target = self.root / name if name else target
        target.parent.mkdir(exist_ok=True)
        self.story.append(
            f"{terminal.owner}, {terminal.prompt}: {action} {source.name} {target.name}"
        )
        if action == "fetch":
            source = self.downloads.pop()
            self.writers[source.name] = "user", "", source
        before = self.lines()
        if action in ("write", "append"):
            self.write(target, terminal.owner, terminal.prompt, action[0])
        elif action == "delete":
            target.unlink(missing_ok=True)
        elif source.exists() and action == "copy and delete":
            shutil.copyfile(source, target)
            source.unlink()
        elif source.exists():
            source.replace(target)
        self.given_up |= {(line, terminal.owner) for line in before.keys() - self.lines().keys()}

    async def command(self, terminal, line, monkeypatch):
        is_alone = self.chance(0.2)
        if is_alone:
            await terminal.restart(attended=False)
        is_killed = self.chance(0.3)
        prompts = [m.text for m in terminal.log.messages if is_prompt(m)]
        before = self.lines()
        with monkeypatch.context() as patch:
            if is_killed:
                terminal.store.dies_after_restoring = True
                self._kill_at(self.random.randint(0, 2), patch)
            await terminal.send(line)
        agreed = self._note_answer(terminal, line)
        self._check_that_copies_are_kept(terminal, before)
        if line == "/undo" and "Went back" in terminal.said:
            self._check_that_the_turn_is_gone(terminal, prompts[-1], before)
        was_cut_short = "killed" in terminal.said
        if is_alone or is_killed:
            await terminal.restart()
        if was_cut_short:
            # A file may be between two places now, until the user goes on or goes back.
            self.seen["kill in a restore"] += self.lines() != before
            line = self.random.choice([line, "/redo"])
            await terminal.send(line, answers=["leave", "all"])
            agreed |= self._note_answer(terminal, line)
        self._check_that_nothing_is_lost(terminal, before, agreed)

    def _note_answer(self, terminal, line):
        """Returns the files that the user was shown, and agreed to have put back."""
        self.story.append(f"{terminal.owner}: {line} ({terminal.answer})\n{terminal.said}")
        self.seen[terminal.answer] += 1
        return terminal.shown_as_doubtful if terminal.answer == "all" else set()

    def _kill_at(self, step, patch):
        steps = itertools.count()

        def mortal(function):
            def call(*names, **folders):
                if folders and names != (".generalist-restoring",) and next(steps) >= step:
                    raise Killed("killed")
                return function(*names, **folders)

            return call

        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, mortal(getattr(os, name)))

    def _check_that_nothing_is_lost(self, terminal, before, agreed):
        for line in before.keys() - self.lines().keys():
            if self.writers[line][0] != terminal.owner:
                is_given_up = (line, terminal.owner) in self.given_up
                assert is_given_up or before[line] & agreed, "\n".join(
                    [*self.story, f"lost {line} of {before[line]}"]
                )
                self.given_up.add((line, terminal.owner))
        # A redo may take away again what an undo has brought back.
        for line, paths in self.lines().items():
            if paths - before.get(line, set()):
                self.given_up.add((line, terminal.owner))

    def _check_that_copies_are_kept(self, terminal, before):
        if gone := before.keys() - self.lines().keys():
            kept = self._replaced_last(terminal.store)
            assert gone <= set(kept), "\n".join(self.story)

    def _replaced_last(self, store):
        output = io.BytesIO()
        latest = store.listing()[0]
        for path in latest.paths:
            try:
                store.write_out(latest.id, path, output)
            except StorageError:
                continue  # It was not there before.
        return output.getvalue().decode().splitlines()

    def _check_that_the_turn_is_gone(self, terminal, prompt, before):
        """Otherwise an undo that did nothing would pass."""
        now = self.lines()
        for line, (_, turn, path) in self.writers.items():
            name = os.path.relpath(path, self.root)
            if turn == prompt and name in PLAIN and before.get(line) == {name}:
                is_named = f" {name}," in terminal.said or f" {name}." in terminal.said
                assert line not in now or is_named, "\n".join([*self.story, f"kept {line}"])
                self.seen["undone"] += line not in now


def is_prompt(message):
    return isinstance(message, UserMessage) and message.author == "user"


async def follow_schedule(world, monkeypatch):
    terminals = [Terminal(world, "first"), Terminal(world, "second")]
    try:
        await terminals[0].take_turn(terminals[1])
        for _ in range(world.random.randint(3, 6)):
            terminal, other = terminals if world.chance(0.75) else terminals[::-1]
            action = world.random.choice(
                ["turn", "user", "/undo", "/undo", "/redo", "/rewind 1 both"]
            )
            if action == "turn":
                await terminal.take_turn(other)
            elif action == "user":
                world.user_acts()
            else:
                await world.command(terminal, action, monkeypatch)
    finally:
        for terminal in terminals:
            await terminal.session.aclose()


@pytest.mark.parametrize("batch", range(BATCHES))
async def test_no_line_of_anybody_elses_is_lost_without_a_question(tmp_path, monkeypatch, batch):
    seen = Counter()
    downloads = [tmp_path / f"download {number}" for number in range(6 * SCHEDULES_IN_BATCH)]
    for path in downloads:
        path.write_text(f"{path.name}\n")
    await asyncio.sleep(0.1)  # They must be older than any call, by the file system's coarse clock.
    for number in range(SCHEDULES_IN_BATCH):
        seed = batch * SCHEDULES_IN_BATCH + number
        await follow_schedule(World(tmp_path / str(seed), seed, seen, downloads), monkeypatch)
        shutil.rmtree(tmp_path / str(seed))
    wanted = {"leave", "all", "cancel", "undone", "kill in a call", "kill in a restore"}
    assert wanted <= set(+seen)
