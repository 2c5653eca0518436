"""One turn that nobody watches."""

import asyncio
from dataclasses import replace

from generalist.core import Event, GeneralistError, PermissionDecided, TurnEnded
from generalist.gateway._sessions import Opened


async def take_turn(opened: Opened, task: str, seconds: float | None = None) -> TurnEnded:
    """A model may have written `task`, so no `@` in it names a file. The result is masked."""
    denied: list[str] = []

    def note_denial(event: Event) -> None:
        if isinstance(event, PermissionDecided) and not event.allowed:
            denied.append(event.tool)

    opened.session.subscribe(note_denial)
    try:
        async with asyncio.timeout(seconds) as deadline:
            end = await opened.session.run("", piped=task)
    except TimeoutError:
        if not deadline.expired():
            raise
        end = TurnEnded(
            "out_of_budget", reason=f"Stopped at its time limit of {round(seconds or 0, 1):g} s."
        )
    except GeneralistError as error:
        end = TurnEnded("failed", reason=str(error))
    if denied and end.outcome == "denied":
        end = replace(end, reason=f"A call to {denied[0]} was denied.")
    mask = opened.agent.gate.redactor().mask
    return replace(end, answer=mask(end.answer), reason=mask(end.reason))
