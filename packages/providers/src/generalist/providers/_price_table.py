"""Prices and windows from the table that ships with `genai-prices`. It is never updated online.

The first look-up loads the table, which takes a moment.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from generalist.core import Usage
from generalist.core._internal import lazy_regex

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_THIS_MACHINE = lazy_regex(r"https?://(localhost|127\.0\.0\.1|\[::1\])([:/]|$)")
_SNAPSHOT = lazy_regex(r"-(20\d\d-?\d\d-?\d\d|latest)$")


def listed_cost(price_id: str, model: str, usage: Usage) -> float | None:
    """The list price of one request in US dollars, if the table has the model."""
    listed = _look_up(price_id, model)
    if listed is None:
        return None
    from genai_prices import Usage as Counts

    price_list, entry = listed
    try:
        counts = Counts(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens or 0,
            cache_write_tokens=usage.cache_write_tokens or 0,
        )
        cost = float(entry.calc_price(counts, price_list).total_price)
    except ValueError:  # The counts contradict each other.
        return None
    # An entry without token prices is as likely to be incomplete as free.
    is_free = model.endswith(":free") or not (usage.input_tokens or usage.output_tokens)
    return cost if cost or is_free else None


def listed_window(price_id: str, model: str) -> int | None:
    listed = _look_up(price_id, model)
    return listed[1].context_window if listed else None


@cache
def price_id_at(url: str) -> str:
    """The table's id for the service at this address, or nothing if it knows of none."""
    if _THIS_MACHINE.match(url):
        return ""  # Every turn asks for a price, and a local server's need not load the table.
    from genai_prices.data import providers

    return next((vendor.id for vendor in providers if re.match(vendor.api_pattern, url)), "")


@cache
def _look_up(price_id: str, model: str) -> "tuple[Provider, ModelInfo] | None":
    if not price_id:
        return None
    from genai_prices.data import providers

    name = model.lower().removeprefix("models/")
    if price_id == "google":
        name = name.removeprefix("google/")  # Vertex AI wants the publisher in the name.
    for vendor in providers:
        # A cloud's list refers to the makers' lists for the models that it resells.
        if vendor.id == price_id and (entry := vendor.find_model(name, all_providers=providers)):
            # The table also matches by prefix, which would price a new model as an older one.
            names = {_SNAPSHOT.sub("", known.lower()) for known in [entry.id, *_names(entry.match)]}
            return (vendor, entry) if _SNAPSHOT.sub("", name) in names else None
    return None


def _names(clause: object) -> Iterator[str]:
    """Every model name in one of the table's match clauses, which may be nested."""
    for inner in getattr(clause, "or_", ()):
        yield from _names(inner)
    for kind in ("equals", "starts_with", "contains"):
        if name := getattr(clause, kind, ""):
            yield name
