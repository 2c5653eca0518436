"""What a benchmark reports, and the table that shows it."""

from collections.abc import Iterable
from dataclasses import dataclass

DECIMALS = {"x": 2, "ms": 1, "s": 1, "tok/s": 1}


@dataclass(frozen=True)
class Figure:
    """A value, or `None` if it was not measured, and the most or the least that it may be."""

    measure: str
    value: float | None
    unit: str
    budget: float | None = None
    least: float | None = None

    @property
    def missed(self) -> bool:
        if self.value is None:
            return False
        too_much = self.budget is not None and self.value > self.budget
        return too_much or (self.least is not None and self.value < self.least)

    @property
    def amount(self) -> str:
        return _amount(self.value, self.unit)

    @property
    def share_of_budget(self) -> float | None:
        if self.value is not None and self.budget:
            return self.value / self.budget
        return self.least / self.value if self.least and self.value else None

    @property
    def target(self) -> str:
        return (
            f">= {_amount(self.least, self.unit)}"
            if self.least
            else _amount(self.budget, self.unit)
        )

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "not measured"
        if not self.target:
            return ""
        return "MISSED" if self.missed else "ok"


def table(figures: Iterable[Figure]) -> str:
    rows = [("measure", "value", "budget", "verdict")]
    rows += [(f.measure, f.amount, f.target, f.verdict) for f in figures]
    width = max(len(row[0]) for row in rows)
    return "\n".join(
        f"{measure:<{width}}  {value:>13}  {budget:>13}  {verdict}".rstrip()
        for measure, value, budget, verdict in rows
    )


def _amount(number: float | None, unit: str) -> str:
    return "" if number is None else f"{number:,.{DECIMALS.get(unit, 0)}f} {unit}"
