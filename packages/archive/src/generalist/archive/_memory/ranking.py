"""Finding the best episodes, in a time that does not grow with their number.

FTS5's own `bm25` scores every row that matches, which for a common word is most of them. So the
index only nominates a bounded number of candidates, and those are scored here.
"""

import hashlib
import json
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from sqlmodel import Session, col, func, select

from generalist.archive._memory.database import EpisodeRow
from generalist.archive._memory.terms import symbols, terms

_POSTINGS = 4_000
"""How many matches a query may read, shared between its terms."""
_SCORED_TERMS = 12
_CANDIDATES = 100
_K1 = 1.2
_B = 0.75
_RECENCY_BONUS = 0.25
_HALF_LIFE_SECONDS = 90 * 86_400
_LATEST = """SELECT json_group_array(rowid) FROM
    (SELECT rowid FROM postings WHERE postings MATCH ? ORDER BY rowid DESC LIMIT ?)"""


def indexed(scope: str, text: str) -> str:
    """What the index holds of an episode. Each term has its own space on both sides."""
    return f" {'  '.join([_mark(scope), *terms(text), *symbols(text)])} "


class Ranking:
    """Scores the episodes for one query.

    `ours` gives the number of episodes in each scope that is searched, and `others` in the rest.
    """

    def __init__(
        self, session: Session, ours: Mapping[str, int], others: Mapping[str, int]
    ) -> None:
        self._session = session
        self._scopes = list(ours)
        self._total = sum(ours.values())
        # A filter costs as much as the scopes that it names are large.
        if self._total > sum(others.values()):
            operator = "NOT"
            named = others
        else:
            operator = "AND"
            named = ours
        marks = " OR ".join(f'"{_mark(scope)}"' for scope in named)
        self._filter = f"{operator} ({marks})" if named else ""

    def scores(self, wanted: Sequence[str]) -> dict[int, float]:
        """The numbers of the episodes that match best, each with its score."""
        most = _POSTINGS // max(len(wanted), 4)
        postings = {term: self._latest([term], most) for term in wanted}
        last = self._session.exec(select(func.max(EpisodeRow.number))).one()
        found = {term: self._weight(hits, most, last) for term, hits in postings.items() if hits}
        weights = dict(Counter(found).most_common(_SCORED_TERMS))
        candidates = _heaviest(postings, weights)
        if any(len(hits) == most for hits in postings.values()):
            candidates |= self._with_rarest(list(weights))
        rows = self._session.exec(
            select(EpisodeRow.number, EpisodeRow.created, EpisodeRow.terms)
            .where(col(EpisodeRow.number).in_(candidates))
            .where((col(EpisodeRow.scope) + "").in_(self._scopes))  # Not by the scopes' index.
        ).all()
        usual = sum(len(text) for *_, text in rows) / max(len(rows), 1)
        return {
            number: _relevance(text, weights, len(text) / usual) * _recency(created)
            for number, created, text in rows
        }

    def _latest(self, together: Sequence[str], most: int) -> list[int]:
        expression = "({}) {}".format(" AND ".join(f'"{term}"' for term in together), self._filter)
        found = self._session.connection().exec_driver_sql(_LATEST, (expression, most))
        numbers: list[int] = json.loads(found.scalar_one())
        return numbers

    def _weight(self, hits: Sequence[int], most: int, last: int) -> float:
        """A term's rarity. If it has more matches than were read, their density tells how many."""
        count = len(hits) if len(hits) < most else most * last / (last - hits[-1] + 1)
        count = min(count, self._total)
        return math.log(1 + (self._total - count + 0.5) / (count + 0.5))

    def _with_rarest(self, rarest: Sequence[str]) -> set[int]:
        """Episodes of any age with the two rarest terms, then three, until few enough are left."""
        found: list[int] = []
        for count in range(2, len(rarest) + 1):
            narrower = self._latest(rarest[:count], _CANDIDATES)
            found = narrower or found
            if len(narrower) < _CANDIDATES:
                break
        return set(found)


def _heaviest(postings: Mapping[str, Sequence[int]], weights: Mapping[str, float]) -> set[int]:
    sums: dict[int, float] = {}
    for term, weight in weights.items():
        for number in postings[term]:
            sums[number] = sums.get(number, 0) + weight
    return {number for number, _ in Counter(sums).most_common(_CANDIDATES)}


def _relevance(text: str, weights: Mapping[str, float], length: float) -> float:
    """BM25, raised by the share of the query's terms that the episode has."""
    counts = {term: count for term in weights if (count := text.count(f" {term} "))}
    damping = _K1 * (1 - _B + _B * length)
    bm25 = sum(weights[term] * n * (_K1 + 1) / (n + damping) for term, n in counts.items())
    return bm25 * (1 + len(counts) / len(weights))


def _recency(created: float) -> float:
    return 1 + _RECENCY_BONUS * math.pow(0.5, max(time.time() - created, 0) / _HALF_LIFE_SECONDS)


def _mark(scope: str) -> str:
    """A term that all of a scope's episodes have, and that no text can produce."""
    return "#" + hashlib.sha256(scope.encode()).hexdigest()[:16]
