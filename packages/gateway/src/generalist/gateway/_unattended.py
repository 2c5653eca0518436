"""One turn that nobody watches."""

import asyncio
from dataclasses import replace

from generalist.core import GeneralistError, TurnEnded
from generalist.gateway._sessions import Opened


async def take_turn(opened: Opened, task: str, seconds: float | None = None) -> TurnEnded:
    """A model may have written `task`, so no `@` in it names a file. The result is masked."""
    try:
        async with asyncio.timeout(seconds) as deadline:
            end = await opened.session.run("", piped=task)
    except TimeoutError:
        if not deadline.expired():
            raise
        end = TurnEnded("out_of_budget", reason=f"Stopped at its time limit of {seconds:g} s.")
    except GeneralistError as error:
        end = TurnEnded("failed", reason=str(error))
    mask = opened.agent.gate.redactor().mask
    return replace(end, answer=mask(end.answer), reason=mask(end.reason))
