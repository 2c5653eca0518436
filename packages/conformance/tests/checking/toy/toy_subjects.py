"""A sound subject, and some that fall short."""

import os
import random
from dataclasses import replace

from toy_tank import Tank

from generalist.conformance._checking.subject import Fault, Move, Step, Subject, Violation


def generate(seed):
    return random.Random(seed).choices([["pour", amount] for amount in (0, 1, 2, 2)], k=12)


def play(schedule):
    tank, trace = Tank(), []
    for _, amount in schedule:
        if not amount:
            tank.drain()
            trace.append(Step("Drain", (), {"level": tank.level}))
        elif tank.fill(amount):
            trace.append(Step("Fill", (amount,), {"level": tank.level}))
        if tank.level > 5:
            raise Violation(f"Bounded: the level is {tank.level}")
    return trace


SOUND = Subject(
    name="Tank",
    actions=["Fill", "Drain"],
    schedules=40,
    moves={"pour": Move(range(3))},
    generate=generate,
    play=play,
    spoilers={
        "wrong state": lambda trace: [*trace, Step("Drain", (), {"level": 1})],
        "wrong action": lambda trace: [Step("Fill", (1,), {"level": 0}), *trace],
        "overflow": lambda trace: [*trace, Step("Fill", (6,), {"level": 6})],
    },
    faults=[
        Fault("overflows", "toy_tank", "> 5", "> 6"),
        Fault("never drains", "toy_tank", "*= 0", "*= 1"),
    ],
)

UNREACHED = replace(
    SOUND,
    actions=["Fill", "Drain", "Boil"],
    spoilers={**SOUND.spoilers, "choosy": lambda trace: None},
)

LACKING = replace(
    SOUND,
    actions=["Fill", "Drain", "Boil"],
    play=lambda schedule: [
        replace(step, state={**step.state, "process": os.getpid()}) for step in play(schedule)
    ],
    spoilers={"harmless": lambda trace: trace, "choosy": lambda trace: None},
    faults=[
        Fault("outdated", "toy_tank", "no such text", ""),
        Fault("only crashes", "toy_tank", "*= 0", "/= 0"),
    ],
)
