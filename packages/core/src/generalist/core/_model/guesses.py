"""Noticing that a small model has answered without doing or looking at anything."""

import re
from collections.abc import Sequence

from generalist.core._messages import Message, UserMessage
from generalist.core._model import examples
from generalist.core._model.turn_history import has_results, latest_turn

_CLAIM = re.compile(
    r"\s*I(['\u2019]ve| have)? (added|changed|corrected|created|deleted|edited|fixed|moved|ran"
    r"|removed|renamed|replaced|saved|set|sorted|updated|wrote|written)\b"
)
_ABOUT_FILES = re.compile(
    r"\w\.[a-z]{1,5}\b|\b(files?|folders?|director(y|ies)|repo(sitory)?)\b", re.IGNORECASE
)
# For these, the start of a file in the briefing may be enough. Anything else, such as a count or
# what a program prints, a small model gets wrong even with the whole file in front of it.
_ASKS_FOR_AN_ACCOUNT = re.compile(
    r"\b(explain|describe|summari[sz]e|review|why|opinion|think|difference|what does \S+ do)\b",
    re.IGNORECASE,
)


def is_a_guess(answer: str, history: Sequence[Message]) -> bool:
    """Whether an answer comes with no call, although it tells of one or the prompt needs one."""
    turn = latest_turn(history)
    if has_results(turn) or answer.rstrip().endswith("?"):
        return False
    if _CLAIM.match(answer) and not has_results(history):
        return True
    prompt = turn[0].text
    if examples.asks_for_code_to_read(prompt) or not _ABOUT_FILES.search(prompt):
        return False
    # What the user has pasted or attached may be all that the question is about.
    has_attachments = isinstance(turn[0], UserMessage) and bool(turn[0].attachments)
    is_given = has_attachments or "\n" in prompt.strip()
    return examples.orders_work(prompt) or not (is_given or _ASKS_FOR_AN_ACCOUNT.search(prompt))
