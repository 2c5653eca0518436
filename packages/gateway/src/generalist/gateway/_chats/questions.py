"""A session's question, put to one person in a chat."""

import re
import secrets
import time
from fnmatch import fnmatchcase

from generalist.core import ChoiceAsked, Decision, PermissionAsked, Preview, TextAsked
from generalist.core._internal import Question, kind_of

# Only the first line counts, since phones and mail programs add their own.
_YES = re.compile(r"\s*y(?:es)?[ ,]*(\d{4}|\d{8})[.!]?[^\S\n]*(\n|$)", re.IGNORECASE)
_VERDICT = re.compile(r"\s*(?:y(?:es)?|(?P<no>no?))(?![\w'-])", re.IGNORECASE)
_MOST_GUESSES = 3
# Whoever is asked can say yes. So what runs outside the sandbox and could reach a file, such as
# an MCP server or the browser, is left to the owner's allow rules.
_SAFE_TO_ASK = (
    *("remember", "write_note", "subagent", "cron_*", "kanban_*"),
    *("http_fetch", "web_search", "web_scrape", "web_extract", "web_crawl"),
    *("wikipedia", "weather", "firecrawl_*"),
)


class OpenQuestion:
    """A question that waits for one person's answer. `str` gives the message that asks it.

    Each way to say yes has a random code that the answer must quote. So a yes that comes late, or
    is delivered twice, cannot allow something else. Nor can one from somebody who forges the
    person's address, since the question does not reach them, and they have only a few guesses.
    """

    def __init__(self, question: Question, person: str, seconds: float, digits: int) -> None:
        self.guesses_left = _MOST_GUESSES
        self._digits = digits
        self.id = question.id
        self.person = person
        self.deadline = time.monotonic() + seconds
        self._question = question
        self._seconds = seconds
        self.codes: dict[str, str] = {}
        """The answer that each code stands for."""
        match question:
            case PermissionAsked(_, request):
                # Nothing is remembered, since that would change the chat's policy.
                once = [Decision.ALLOW_SCRIPT, Decision.ALLOW_ONCE]
                preview = Preview.of(request.call)
                self._text = [f"{request.title}:", preview.details, preview.body]
                self._offer({d.value: request.label(d) for d in once if d in request.choices})
            case ChoiceAsked(_, title, options, is_confirmation):
                self._text = [title]
                # A confirmation's first option is its no, which needs no code.
                offered = options[1:] if is_confirmation else options
                self._offer({option.value: option.label for option in offered})
            case TextAsked(_, title, initial):
                self._text = [title, initial, "Your next message is the answer."]

    def __str__(self) -> str:
        return "\n\n".join(filter(None, self._text))

    @property
    def hint(self) -> str:
        return f"That is not an answer to the open question, which still waits.\n{self._text[-1]}"

    def is_answered_by(self, sender: str, text: str) -> bool:
        """Whether a message is meant as an answer, good or bad, and so is not a prompt."""
        if isinstance(self._question, TextAsked):
            return sender == self.person and kind_of(text) != "command"
        is_verdict = _VERDICT.match(text) or self._by_label(text)
        return code_in(text) in self.codes or bool(is_verdict and sender == self.person)

    def answer_in(self, text: str) -> str | None:
        """`None` is no. Raises `LookupError` for a yes that is not to this question."""
        if isinstance(self._question, TextAsked):
            return text
        if chosen := self._by_label(text):
            return chosen
        verdict = _VERDICT.match(text)
        if verdict and verdict["no"]:
            return None
        return self.codes[code_in(text)]

    def _by_label(self, text: str) -> str | None:
        if not isinstance(self._question, ChoiceAsked) or self._question.is_confirmation:
            return None
        typed = text.strip().partition("\n")[0].strip().casefold()
        return next((o.value for o in self._question.options if o.label.casefold() == typed), None)

    def _offer(self, labels: dict[str, str]) -> None:
        numbers = range(10 ** (self._digits - 1), 10**self._digits)
        codes = secrets.SystemRandom().sample(numbers, min(len(labels), len(numbers)))
        self.codes = dict(zip(map(str, codes), labels, strict=False))
        lines = [f"yes {code}: {labels[value]}" for code, value in self.codes.items()]
        refusal = f"no: refuse, as does {self._seconds:g} s of silence"
        self._text.append("\n".join(["Reply with one of these.", *lines, refusal]))


def code_in(text: str) -> str:
    """The code of a yes, if that is what `text` is."""
    found = _YES.match(text)
    return found[1] if found else ""


def is_safe_for_a_private_sender(question: Question) -> bool:
    """Whether a yes to it would keep within that sender's own folder."""
    if not isinstance(question, PermissionAsked):
        return True
    return any(fnmatchcase(question.request.call.name, pattern) for pattern in _SAFE_TO_ASK)
