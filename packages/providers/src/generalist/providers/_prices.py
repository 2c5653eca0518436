"""What usage costs, by the table that ships with `genai-prices`. It is never updated online."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from generalist.core import Usage
from generalist.providers._vendors import VENDORS

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_SNAPSHOT = re.compile(r"-(20\d\d-?\d\d-?\d\d|latest)$")


def estimate_cost(provider: str, model: str, usage: Usage) -> float | None:
    """The list price of one request in US dollars, or `None` if it is not known.

    Some models cost more above a prompt size, so price each request and not their sum.
    The first call for a hosted vendor loads the table, which takes a moment.
    """
    if provider == "embedded":
        return 0.0
    vendor = VENDORS.get(provider)
    if vendor is None:
        return None
    if vendor.is_local:
        return None if model.lower().endswith(vendor.cloud_suffixes) else 0.0
    listed = _look_up(vendor.price_id, model) if vendor.price_id else None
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


@cache
def _look_up(vendor_id: str, model: str) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices.data import providers

    name = model.lower().removeprefix("models/")
    for vendor in providers:
        if vendor.id == vendor_id and (entry := vendor.find_model(name)):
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
