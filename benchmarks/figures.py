"""What a benchmark reports, and the table that shows it."""

from collections.abc import Iterable
from dataclasses import dataclass

DECIMALS = {"x": 2, "ms": 1, "s": 1}


@dataclass(frozen=True)
class Figure:
    """A value, or `None` if it was not measured, and the most that it may be."""

    measure: str
    value: float | None
    unit: str
    budget: float | None = None

    @property
    def missed(self) -> bool:
        return self.value is not None and self.budget is not None and self.value > self.budget

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "not measured"
        if self.budget is None:
            return ""
        return "MISSED" if self.missed else "ok"


def table(figures: Iterable[Figure]) -> str:
    rows = [("measure", "value", "budget", "verdict")]
    rows += [
        (f.measure, _amount(f.value, f.unit), _amount(f.budget, f.unit), f.verdict) for f in figures
    ]
    width = max(len(row[0]) for row in rows)
    return "\n".join(
        f"{measure:<{width}}  {value:>13}  {budget:>13}  {verdict}".rstrip()
        for measure, value, budget, verdict in rows
    )


def _amount(number: float | None, unit: str) -> str:
    return "" if number is None else f"{number:,.{DECIMALS.get(unit, 0)}f} {unit}"
