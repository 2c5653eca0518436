"""Finding tools by what they are called and what they do."""

import math
import re
from collections.abc import Iterable
from typing import Any

from .signatures import signature_of

_LONGEST_SIGNATURE = 600
_LONGEST_SUMMARY = 200
_MOST_WORDS = 50
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")
_ENDING = re.compile(r"(?<=...)(?:ing|ed|es|e|ies|y|(?<!s)s)$")
_FILLER = {"a", "an", "and", "for", "in", "is", "it", "of", "on", "or", "the", "to", "with"}


class Index:
    def __init__(self, entries: Iterable[dict[str, Any]]) -> None:
        self._entries = {entry["name"]: entry for entry in entries}
        self._weights = {name: _weights(entry) for name, entry in self._entries.items()}

    def search(self, query: str, limit: int) -> str:
        names = self.ranked(query) if query.strip() else list(self._entries)
        if not names:
            return "No tool matches. Try other words. dir(tools) has every name."
        lines = [_line(self._entries[name]) for name in names[:limit]]
        if len(names) > limit:
            lines.append(f"[{len(names) - limit} more match. Pass a larger limit to see them.]")
        return "\n".join(lines)

    def ranked(self, query: str) -> list[str]:
        scores: dict[str, float] = {}
        for word in _words(query)[:_MOST_WORDS]:
            hits = {n: w for n, weights in self._weights.items() if (w := _weight(word, weights))}
            for name, weight in hits.items():
                rarity = math.log(1 + len(self._entries) / len(hits))
                scores[name] = scores.get(name, 0) + weight * rarity
        exact = query.strip().removeprefix("tools.")
        scores |= {n: math.inf for n, entry in self._entries.items() if exact in (n, entry["tool"])}
        return sorted(scores, key=lambda name: (-scores[name], len(name), name))


def _weights(entry: dict[str, Any]) -> dict[str, float]:
    """Each word of a tool, weighted by the most telling place where it appears."""
    places = (entry["description"], _summary(entry), entry["family"], entry["name"])
    return {word: 1 + rank for rank, text in enumerate(places) for word in _words(text)}


def _weight(word: str, weights: dict[str, float]) -> float:
    if word in weights or (len(word) < 3 and word.isascii()):
        return weights.get(word, 0)
    return max((weight / 3 for other, weight in weights.items() if word in other), default=0)


def _words(text: str) -> list[str]:
    words = dict.fromkeys(word.lower() for word in _WORD.findall(text))
    return [_ENDING.sub("", word) for word in words if word not in _FILLER]


def _summary(entry: dict[str, Any]) -> str:
    return " ".join(entry["description"].strip().partition("\n")[0].split())[:_LONGEST_SUMMARY]


def _line(entry: dict[str, Any]) -> str:
    signature = str(signature_of(entry))
    if len(signature) > _LONGEST_SIGNATURE:
        signature = f"{signature[:_LONGEST_SIGNATURE]}...)"
    return f"tools.{entry['name']}{signature}  # {_summary(entry)}".removesuffix("  # ")
