"""Time until the dashboard's prompt is usable, and its CPU when idle."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from statistics import median

import psutil

from generalist.conformance import ScriptedServer

from ..agents import GENERALIST, PI, Agent
from ..figures import Figure
from ..terminal import on_terminal
from ..trial import Rig, rig

RUNS = 7
BUDGET = 0.6
SETTLE_SECONDS, IDLE_SECONDS = 3, 5
IDLE_BUDGET_MS = 4
ANSWER = "ZYZZYVA"


def measure(peers: Sequence[Agent]) -> Iterator[Figure]:
    agents = [GENERALIST, *peers]
    with ExitStack() as stack:
        rigs = [stack.enter_context(rig(agent)) for agent in agents]
        _warm_up, *turns = ([_until_usable(each) for each in rigs] for _ in range(1 + RUNS))
        medians = dict(zip(agents, map(median, zip(*turns, strict=True)), strict=True))
        for agent, milliseconds in medians.items():
            yield Figure(f"start to a usable prompt, {agent.name}", milliseconds, "ms")
        ratio = medians[GENERALIST] / medians[PI] if PI in medians else None
        yield Figure("start to a usable prompt, ratio to pi (--peers)", ratio, "x", BUDGET)
        for each in rigs:
            budget = IDLE_BUDGET_MS if each.agent is GENERALIST else None
            yield Figure(f"CPU in each idle second, {each.agent.name}", _idle(each), "ms", budget)


def _until_usable(rig: Rig) -> float:
    with (
        ScriptedServer() as server,
        on_terminal(rig, rig.agent.interactive, server.openai_url) as terminal,
    ):
        return terminal.usable()


def _idle(rig: Rig) -> float:
    with (
        ScriptedServer(ANSWER) as server,
        on_terminal(rig, rig.agent.interactive, server.openai_url) as terminal,
    ):
        terminal.usable()
        terminal.pause(0.5)
        terminal.answer_time("\r", ANSWER)
        terminal.pause(SETTLE_SECONDS)
        process = psutil.Process(terminal.pid)
        began, used = time.monotonic(), _cpu_seconds(process)
        terminal.pause(IDLE_SECONDS)
        return (_cpu_seconds(process) - used) * 1000 / (time.monotonic() - began)


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return float(times.user + times.system)
