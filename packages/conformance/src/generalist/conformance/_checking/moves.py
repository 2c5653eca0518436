"""What a schedule's entries may be, so that a mistyped one is refused and not played."""

import json
from collections.abc import Mapping, Sequence

BOOLEAN = (True, False)
NUMBER = range(10_000)


class Move:
    """The values that each argument may have. The last `optional` ones can be left out."""

    def __init__(self, *arguments: Sequence[object], optional: int = 0) -> None:
        self._arguments = arguments
        self._fewest = len(arguments) - optional

    def mistake(self, name: str, given: Sequence[object]) -> str | None:
        counts = range(self._fewest, len(self._arguments) + 1)
        if len(given) not in counts:
            return f"{name} takes {' or '.join(map(str, counts))} argument(s), not {len(given)}."
        for number, (value, valid) in enumerate(zip(given, self._arguments, strict=False), 1):
            # Types count, because 1 == 1.0 == True.
            if not any(type(value) is type(each) and value == each for each in valid):
                return f"Argument {number} of {name} must be {_describe(valid)}."
        return None


def first_mistake(moves: Mapping[str, Move], schedule: Sequence[object]) -> str | None:
    for number, entry in enumerate(schedule, 1):
        match entry:
            case [str(name), *given] if name in moves:
                mistake = moves[name].mistake(name, given)
            case _:
                mistake = f"It must be a list that starts with {_describe(list(moves))}."
        if mistake:
            return f"Entry {number} of the schedule is {json.dumps(entry)}. {mistake}"
    return None


def _describe(valid: Sequence[object]) -> str:
    if isinstance(valid, range):
        return f"a whole number from {valid[0]} to {valid[-1]}"
    return f"one of {', '.join(json.dumps(each) for each in valid)}"
