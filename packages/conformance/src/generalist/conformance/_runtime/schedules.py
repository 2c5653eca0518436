"""Schedules from seeds. `World` says what each step means."""

from collections.abc import Callable
from random import Random
from typing import Any, TypeAlias

from generalist.conformance._checking.subject import BOOLEAN, NUMBER, Move, Schedule
from generalist.conformance._runtime.disk import ERRORS
from generalist.conformance._runtime.models import FAILURES, REPLIES

_Steps: TypeAlias = list[list[Any]]
_REPLIES = (*REPLIES, "text", "text", "call", "two_calls", "script")
_OPENINGS = (*["prompt"] * 4, "mention", "goal")
_ANSWERS = (*["allow_once"] * 6, "allow_script", "allow_always", "deny_once", "deny_always", None)
_COMMANDS = ("/retry", "/compact") * 2 + ("/goal clear",)

MOVES = {
    **dict.fromkeys(("prompt", "follow_up", "mention", "goal"), Move()),
    **dict.fromkeys(("interrupt", "resume", "exit", "tick", "crash"), Move()),
    "command": Move(tuple(dict.fromkeys(_COMMANDS))),
    "delete": Move(NUMBER),
    "answer": Move(tuple(dict.fromkeys(_ANSWERS)), NUMBER, optional=1),
    "reply": Move((*REPLIES, *FAILURES)),
    "finish": Move(BOOLEAN),
    "callbacks": Move(NUMBER),
    "settle": Move(NUMBER, optional=1),
    "write": Move((*ERRORS, None), optional=1),
    "outage": Move(ERRORS, NUMBER),
    "tear": Move(range(101)),
}


def _progress(dice: Random) -> _Steps:
    """Whichever of these the turn is waiting for moves it on."""
    return [
        ["reply", dice.choice(_REPLIES)],
        ["answer", dice.choice(_ANSWERS)],
        ["finish", dice.random() < 0.8],
        ["tick"],
    ]


def _second_thoughts(dice: Random) -> _Steps:
    """Stop a prompt while its files are being read, which chance alone seldom does."""
    behind: _Steps = dice.choice(([], [], [["prompt"]], [["follow_up"]]))
    stop = dice.choice(("interrupt", "exit"))
    return [["mention"], *behind, ["callbacks", dice.randrange(3)], [stop]]


def _failing_command(dice: Random) -> _Steps:
    """Fail a command that has a prompt behind it, which chance alone seldom does."""
    failure = ["reply", dice.choice(FAILURES)]
    return [["command", "/compact"], ["follow_up"], ["settle"], failure, ["settle"], failure]


_SURPRISES: tuple[tuple[int, Callable[[Random], _Steps]], ...] = (
    (6, lambda dice: [["prompt"]]),
    (3, lambda dice: [["follow_up"]]),
    (1, lambda dice: [["mention"]]),
    (1, _second_thoughts),
    (1, _failing_command),
    (1, lambda dice: [["goal"]]),
    (3, lambda dice: [["command", dice.choice(_COMMANDS)]]),
    (1, lambda dice: [["delete", dice.randrange(3)]]),
    (3, lambda dice: [["answer", dice.choice(_ANSWERS), dice.randrange(3)]]),
    (3, lambda dice: [["interrupt"]]),
    (2, lambda dice: [["resume"]]),
    (1, lambda dice: [["exit"]]),
    (3, lambda dice: [["reply", dice.choice(FAILURES)]]),
    (1, lambda dice: [["write", dice.choice(ERRORS)]]),
    (1, lambda dice: [["outage", dice.choice(ERRORS), dice.randrange(2, 30)]]),
    (1, lambda dice: [["crash"]]),
    (1, lambda dice: [["tear", dice.choice((dice.randrange(100), 99, 100))]]),
)


def generate(seed: int) -> Schedule:
    """Each seed leaves some moves out and has its own pace, so rare mixtures are common."""
    dice = Random(seed)
    weights = [weight * dice.choice((0, 1, 1, 3)) for weight, _ in _SURPRISES]
    moves = [_progress, *(move for _, move in _SURPRISES)]
    haste = dice.choice((0.15, 0.4, 0.7))
    steps = [[dice.choice(_OPENINGS)], *_pause(dice, haste)]
    for move in dice.choices(moves, [sum(weights) or 1, *weights], k=dice.randrange(6, 26)):
        steps += move(dice) + _pause(dice, haste)
    return steps


def _pause(dice: Random, haste: float) -> _Steps:
    """How far the program gets before the next move."""
    if dice.random() > haste:
        return [["settle"]]
    choices: tuple[_Steps, ...] = (
        [],
        [["write"]],
        [["callbacks", dice.randrange(1, 4)]],
        [["callbacks", 50]],
        [["settle", dice.randrange(1, 16)]],
    )
    return dice.choice(choices)
