"""What one turn may use, and what it has used."""

import time
from collections.abc import Callable

from generalist.core._messages import Usage
from generalist.core._records import record


@record
class Budget:
    """What one turn may use. It is checked between rounds, so a running call is not cut short."""

    iterations: int = 200
    seconds: float | None = None
    tokens: int | None = None
    """Input and output, added up over every request."""
    dollars: float | None = None
    """By the agent's `price`. A request that it cannot price spends the whole budget."""
    healing_attempts: int = 3
    """How often in a row the model may try again after a reply in which no call was fit to run."""
    wrap_up: bool = True
    """Once the budget is spent, ask for a summary of the work so far."""
    goal_turns: int = 100
    """How many turns a session takes for a goal before it waits for the user."""
    goal_dollars: float = 20
    """It also waits once those turns have cost this much, where their price is known."""


class Spending:
    """What a turn has used of its `Budget`. The turns of its subagents draw on the same one."""

    def __init__(self, budget: Budget, price: Callable[[str, str, Usage], float | None]) -> None:
        self.replies = 0
        self._budget = budget
        self._price = price
        self._started = time.monotonic()
        self._tokens = 0
        self._dollars = 0.0
        self._unpriced = ""

    def pay(self, provider: str, model: str, usage: Usage) -> None:
        self._tokens += usage.input_tokens + usage.output_tokens
        if not self._budget.dollars:
            return
        price = self._price(provider, model, usage)
        if price is None:
            self._unpriced = f'state a price for "{model}" in [providers.{provider}.prices]'
        else:
            self._dollars += price

    @property
    def limit_reached(self) -> str:
        """The limit that has been reached, in words that follow "Stopped after". Empty if none."""
        budget = self._budget
        if self._unpriced:
            return f"a request whose cost is unknown ({self._unpriced})"
        if budget.dollars and self._dollars >= budget.dollars:
            return f"an estimated ${self._dollars:.4f} ([agent] max_turn_cost, or --max-cost)"
        if self.replies >= budget.iterations:
            return f"reply {budget.iterations:,} ([agent] max_iterations, or --max-turns)"
        if budget.seconds and time.monotonic() - self._started >= budget.seconds:
            return f"{budget.seconds:g} s ([agent] max_turn_seconds)"
        if budget.tokens and self._tokens >= budget.tokens:
            return f"{self._tokens:,} tokens ([agent] max_turn_tokens)"
        return ""
