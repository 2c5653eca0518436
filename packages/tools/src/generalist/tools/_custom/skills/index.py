"""How the model finds a skill: the index in the system prompt, and a search by words."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from generalist.core._internal import lazy_regex, one_line
from generalist.tools._custom.skills.reading import Skill

_LEAST_BYTES = 600
_MOST_BYTES = 16_000
# With this much, the whole prompt keeps to the budget that it has with only the bundled skills.
_SHORT_BYTES = 800
_WIDTHS = (400, 200, 100)
_HEADING = "Skills. If one fits the task, first read it with the tool skill(name), and follow it:"
_MOST_LISTED = 100
_MOST_SUGGESTED = 3
_PREVIEW_CHARS = 160
_WORD = lazy_regex(r"[^\W_]+")
_COMMON_WORDS = """
    a about all an and any are as at be by can do does for from go has have how i if in into is it
    me my no not now of on or our please should so that the then this to up us use we what when
    which why will with yes you your
"""
_STOP_WORDS = frozenset(_COMMON_WORDS.split())


class Index(NamedTuple):
    text: str
    left_out: Sequence[Skill] = ()


def index(skills: Sequence[Skill], window: int) -> Index:
    """A line for each skill, in about 2% of the window. Descriptions are shortened to fit.

    If even that is too long, only a few are listed. Any choice of them would be arbitrary, so the
    room is better spent on those that match each prompt.
    """
    if not skills:
        return Index("")
    room = min(max(window // 12, _LEAST_BYTES), _MOST_BYTES)
    for width in _WIDTHS:
        lines = _lines_that_fit(skills, width, room)
        if len(lines) == len(skills):
            return Index("\n".join([_HEADING, *lines]))
    lines = _lines_that_fit(skills, _WIDTHS[-1], min(room, _SHORT_BYTES) - 2 * len(_HEADING))
    left_out = skills[len(lines) :]
    more = f'And {len(left_out):,} more: skill(query="words") finds them.'
    return Index("\n".join([_HEADING, *lines, more]), left_out)


def _lines_that_fit(skills: Sequence[Skill], width: int, room: int) -> list[str]:
    lines = []
    for skill in skills:
        line = f"- {skill.name}: {one_line(skill.description, width)}"
        room -= len(line.encode()) + 1
        if room < 0:
            break
        lines.append(line)
    return lines


def suggestions(skills: Sequence[Skill], prompt: str) -> str:
    """A note for the model on the few skills that best match a prompt, or an empty text."""
    best = _ranked(skills, prompt)[:_MOST_SUGGESTED]
    lines = [f"- {skill.name}: {one_line(skill.description, _PREVIEW_CHARS)}" for skill in best]
    heading = "These skills share words with the task. If one fits, read it with skill(name):"
    return "\n".join([heading, *lines]) if lines else ""


def matching(skills: Sequence[Skill], query: str) -> dict[str, str]:
    """The skills that match some word of the query, best first. With no query, all of them."""
    best = _ranked(skills, query) if query.strip() else skills
    # Part of a word is enough where no whole word matches, as in a language without spaces.
    part = query.strip().casefold()
    best = best or [each for each in skills if part in f"{each.name} {each.description}".casefold()]
    found = {each.name: one_line(each.description, _PREVIEW_CHARS) for each in best[:_MOST_LISTED]}
    if len(best) > _MOST_LISTED:
        found["…"] = f"{len(best) - _MOST_LISTED:,} more. Give a narrower query."
    return found


def _ranked(skills: Sequence[Skill], query: str) -> list[Skill]:
    """A word counts for more if few skills have it, and twice as much in a name."""
    wanted = _stems(query[:4_000])
    in_name = [wanted & _stems(skill.name) for skill in skills]
    in_description = [wanted & _stems(skill.description) for skill in skills]
    holders = Counter(stem for stems in (*in_name, *in_description) for stem in stems)
    weight = {stem: math.log(1 + len(skills) / count) for stem, count in holders.items()}
    scored = []
    for skill, name, description in zip(skills, in_name, in_description, strict=True):
        score = 2 * sum(weight[stem] for stem in name) + sum(weight[stem] for stem in description)
        if score:
            scored.append((score, skill))
    scored.sort(key=lambda pair: -pair[0])
    return [skill for _, skill in scored]


def _stems(text: str) -> set[str]:
    """The telling words, less their usual English endings, so that "tests" finds "testing"."""
    words = set(_WORD.findall(text.casefold())) - _STOP_WORDS
    return {_stem(word) for word in words}


def _stem(word: str) -> str:
    stem = word.removesuffix("s").removesuffix("ing").removesuffix("ed").removesuffix("e")
    return stem if len(stem) >= 3 else word
