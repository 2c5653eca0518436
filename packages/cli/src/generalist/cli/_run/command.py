"""One turn, from the task to the exit status."""

import asyncio
import signal
import sys
import time
from contextlib import ExitStack, closing, suppress

from generalist.cli import _exit
from generalist.cli._arguments import Options
from generalist.cli._failure import complain
from generalist.cli._run import terminal
from generalist.cli._run.outlet import Outlet
from generalist.cli._run.progress import Progress
from generalist.cli._run.records import Trajectory, event_line
from generalist.cli._run.task import read_task
from generalist.cli._setup.assembly import assemble_agent
from generalist.core import Agent, Event, Interactive, TurnEnded, UserMessage

_LAST_WORDS_SECONDS = 0.5


def run(options: Options) -> int:
    agent = assemble_agent(options, complain)
    task = read_task(options)
    device = terminal.find_terminal()
    try:
        end = asyncio.run(_take_turn(agent, task, options, device))
    except asyncio.CancelledError:
        return _exit.INTERRUPTED
    if end.outcome == "denied" and not device:
        complain(
            "A call needs permission, and there is no terminal to ask on. "
            "Run this in a terminal, or allow every call with --policy yolo."
        )
    elif end.reason:
        complain(end.reason)
    return _exit.BY_OUTCOME[end.outcome]


async def _take_turn(agent: Agent, task: str, options: Options, device: str | None) -> TurnEnded:
    outlet, trajectory = Outlet(), None
    progress = Progress(outlet)

    async def ask(question: str) -> str:
        with progress.paused():
            await outlet.drain()
            return await terminal.ask(str(device), question)

    def emit(event: Event) -> None:
        if options.json:
            outlet.write(sys.stdout, event_line(event))
        else:
            progress(event)
        if trajectory:
            trajectory(event)

    if device:
        agent.gate.handler = Interactive(ask)
    agent.conversation.add(UserMessage(time.strftime("Today is %A, %Y-%m-%d."), "host"))
    _cancel_on_trouble(outlet)
    with ExitStack() as files:
        if path := options.record_trajectory:
            trajectory = files.enter_context(closing(Trajectory(path, agent)))
        try:
            async with agent:
                return await agent.run(task, emit)
        finally:
            await _finish_writing(outlet)


def _cancel_on_trouble(outlet: Outlet) -> None:
    task = asyncio.current_task()
    assert task
    outlet.on_failure = task.cancel
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as it is under `nohup`
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)


async def _finish_writing(outlet: Outlet) -> None:
    interrupted = isinstance(sys.exception(), asyncio.CancelledError)
    if interrupted and not outlet.failure:
        outlet.write(sys.stderr, "generalist: Interrupted.\n")
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(outlet.drain(), _LAST_WORDS_SECONDS if interrupted else None)
    finally:
        if outlet.failure:
            raise outlet.failure
