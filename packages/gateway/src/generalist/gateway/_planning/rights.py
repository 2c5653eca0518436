"""A job never has more rights than whoever made it."""

from math import inf

from generalist.core import AgentSettings, Gate
from generalist.gateway._sessions import Seat

# `standard` has no sandbox, so what its rules allow reaches further than under `scoped`.
_REACH = ("lockdown", "scoped", "standard", "yolo")
_LIMITS = ("max_tokens", "max_iterations", "max_turn_seconds", "max_turn_tokens", "max_turn_cost")


def live_seat(configured: Seat, gate: Gate) -> Seat:
    """A session's rights at this moment. What was allowed by an answer is not passed on."""
    refused = (name for name, allowed in gate.permissions.by_name.items() if not allowed)
    deny = tuple(dict.fromkeys((*configured.deny, *refused)))
    return configured.model_copy(update={"policy": gate.policy, "deny": deny})


def excess(seat: Seat, own: Seat) -> str:
    """One way in which `seat` has more rights than `own`, if there is any."""
    if _REACH.index(seat.policy) > _REACH.index(own.policy):
        return f"its policy is {seat.policy}"
    if own.policy != "yolo" and (allowed := set(seat.allow) - set(own.allow)):
        return f"it allows {min(allowed)}"
    for name in ("deny", "hide", "disabled"):
        if lifted := set(getattr(own, name)) - set(getattr(seat, name)):
            return f"its {name} list lacks {min(lifted)}"
    larger = (name for name in _LIMITS if _limit(seat, name) > _limit(own, name))
    return next((f"its {name} is larger" for name in larger), "")


def _limit(seat: Seat, name: str) -> float:
    return getattr(seat, name) or AgentSettings.model_fields[name].default or inf
