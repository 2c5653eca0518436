"""One turn, from the task to the exit status."""

import asyncio
import signal
import time
from contextlib import ExitStack, closing

from generalist.cli import _exit
from generalist.cli._arguments import Options
from generalist.cli._failure import complain
from generalist.cli._run import terminal
from generalist.cli._run.progress import Progress
from generalist.cli._run.records import Trajectory, print_event
from generalist.cli._run.task import read_task
from generalist.cli._setup.assembly import assemble_agent
from generalist.core import Agent, Event, EventListener, Interactive, UserMessage


def run(options: Options) -> int:
    progress, device = Progress(), terminal.find_terminal()

    async def ask(question: str) -> str:
        with progress.paused():
            return await terminal.ask(str(device), question)

    agent = assemble_agent(options, Interactive(ask) if device else None, complain)
    task = read_task(options)
    listeners: list[EventListener] = [print_event if options.json else progress]
    with ExitStack() as files:
        if options.record_trajectory:
            trajectory = Trajectory(options.record_trajectory, agent)
            listeners.append(files.enter_context(closing(trajectory)))
        return asyncio.run(_take_turn(agent, task, listeners, can_ask=device is not None))


async def _take_turn(agent: Agent, task: str, listeners: list[EventListener], can_ask: bool) -> int:
    def emit(event: Event) -> None:
        for listener in listeners:
            listener(event)

    agent.conversation.add(UserMessage(time.strftime("Today is %A, %Y-%m-%d."), "host"))
    async with agent:
        turn = asyncio.ensure_future(agent.run(task, emit))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as it is under `nohup`
                asyncio.get_running_loop().add_signal_handler(number, turn.cancel)
        await asyncio.wait([turn])
    if turn.cancelled():
        complain("Interrupted.")
        return _exit.INTERRUPTED
    end = turn.result()
    if end.outcome == "denied" and not can_ask:
        complain(
            "A call needs permission, and there is no terminal to ask on. "
            "Run this in a terminal, or allow every call with --policy yolo."
        )
    elif end.reason:
        complain(end.reason)
    return _exit.BY_OUTCOME[end.outcome]
