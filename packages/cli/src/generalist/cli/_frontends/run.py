"""One turn, from the task to the exit status."""

import asyncio
import sys
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import replace

from generalist.cli._arguments import Options, UsageError
from generalist.cli._console import exit_status
from generalist.cli._console.output import complain
from generalist.cli._console.process import cancel_on_signals
from generalist.cli._console.task import read_task
from generalist.cli._frontends import terminal
from generalist.cli._frontends.outlet import Outlet
from generalist.cli._frontends.progress import Narrator
from generalist.cli._frontends.trajectory import Trajectory, event_line
from generalist.cli._wiring.session import assemble
from generalist.core import Agent, Decision, Event, Interactive, PermissionRequest, TurnEnded, Usage

_LAST_WORDS_SECONDS = 0.5


class _Nobody:
    """Stands in for the user where there is no terminal."""

    was_needed = False

    async def __call__(self, request: PermissionRequest) -> Decision:
        self.was_needed = True
        return Decision.DENY_ONCE


def run(options: Options) -> int:
    device = terminal.find_terminal()
    nobody = _Nobody()
    end = asyncio.run(_take_turn(options, *read_task(options), device, nobody))
    if end.outcome == "denied" and nobody.was_needed:
        complain(
            "A call was denied, and there is no terminal to ask on. Run this in a terminal, "
            "or allow it: with [policy] allow, with --policy scoped if it can work in a sandbox, "
            "or with --policy yolo."
        )
    elif end.reason:
        complain(end.reason)
    return exit_status.BY_OUTCOME[end.outcome]


async def _take_turn(
    options: Options, prompt: str, piped: str, device: str | None, nobody: _Nobody
) -> TurnEnded:
    with closing(Outlet()) as outlet:
        return await _take_turn_on(outlet, options, prompt, piped, device, nobody)


async def _take_turn_on(
    outlet: Outlet, options: Options, prompt: str, piped: str, device: str | None, nobody: _Nobody
) -> TurnEnded:
    trajectory = None
    narrator = Narrator(outlet)

    async def ask(question: str) -> str:
        with narrator.paused():
            await outlet.drain()
            return await terminal.ask(str(device), question)

    def emit(event: Event) -> None:
        if isinstance(event, TurnEnded) and deadline.expired():
            event = _timed_out(options)
        if options.json:
            outlet.write(sys.stdout, event_line(event))
        else:
            narrator(event)
        if trajectory:
            trajectory(event)

    outlet.on_failure = cancel_on_signals()
    assembled = await assemble(options, complain, recover=False)
    session = assembled.session
    deadline = asyncio.timeout(options.timeout)
    session.subscribe(emit)
    handler = Interactive(ask) if device else nobody
    assembled.agent.gate = assembled.agent.gate.with_handler(handler)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(_finish_writing, outlet)
        await stack.enter_async_context(session)
        _limit(assembled.agent, options)
        if path := options.record_trajectory:
            trajectory = stack.enter_context(closing(Trajectory(path, assembled.agent)))
        try:
            async with deadline:
                return await session.run(prompt, piped=piped)
        except TimeoutError:
            if not deadline.expired():
                raise
    return _timed_out(options)


def _limit(agent: Agent, options: Options) -> None:
    """A script's limits are strict: no request is spent on a wrap-up."""
    name = agent.provider.name
    model = agent.provider.model
    if agent.budget.dollars and agent.price(name, model, Usage(1, 1)) is None:
        raise UsageError(
            f"No price is known for {model} on {name}, so a limit on cost cannot hold. "
            "Use --max-turns or --timeout, or upgrade the genai-prices package."
        )
    if options.max_turns:
        agent.budget = replace(agent.budget, wrap_up=False)


def _timed_out(options: Options) -> TurnEnded:
    return TurnEnded("out_of_budget", reason=f"Stopped after {options.timeout:g} s (--timeout).")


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
