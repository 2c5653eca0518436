"""A session's question, put to one person in a chat."""

import re
import secrets
import time

from generalist.core import ChoiceAsked, Decision, PermissionAsked, Preview, TextAsked
from generalist.core._internal import Question, kind_of

# Only the first line counts, since phones and mail programs add their own.
_YES = re.compile(r"\s*y(?:es)?[ ,]*(\d{4})[.!]?[^\S\n]*(\n|$)", re.IGNORECASE)
_VERDICT = re.compile(r"\s*(?:y(?:es)?|(no?))(?![\w'-])", re.IGNORECASE)


class Asked:
    """A yes must quote the question's code, so that a late or repeated one allows nothing else."""

    def __init__(self, question: Question, person: str, seconds: float) -> None:
        self.id = question.id
        self.person = person
        self.deadline = time.monotonic() + seconds
        self._question = question
        self._seconds = seconds
        self.codes: dict[str, str] = {}
        """The answer that each gives."""
        match question:
            case PermissionAsked(_, request):
                # Nothing is remembered, since that would change the chat's policy.
                once = [Decision.ALLOW_ONCE, Decision.ALLOW_SCRIPT]
                preview = Preview.of(request.call)
                self._text = [f"{request.title}:", preview.details, preview.body]
                self._offer({d.value: request.label(d) for d in once if d in request.choices})
            case ChoiceAsked(_, title, options, is_confirmation):
                self._text = [title]
                self._offer({option.value: option.label for option in options[is_confirmation:]})
            case TextAsked(_, title, initial):
                self._text = [title, initial, "Your next message is the answer."]

    def __str__(self) -> str:
        return "\n\n".join(filter(None, self._text))

    @property
    def hint(self) -> str:
        return f"That is not an answer to the open question, which still waits.\n{self._text[-1]}"

    def is_for_it(self, sender: str, text: str) -> bool:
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
        is_no = (verdict := _VERDICT.match(text)) and verdict[1]
        return None if is_no else self.codes[code_in(text)]

    def _by_label(self, text: str) -> str | None:
        if not isinstance(self._question, ChoiceAsked) or self._question.is_confirmation:
            return None
        typed = text.strip().partition("\n")[0].strip().casefold()
        return next((o.value for o in self._question.options if o.label.casefold() == typed), None)

    def _offer(self, labels: dict[str, str]) -> None:
        codes = secrets.SystemRandom().sample(range(1000, 10_000), min(len(labels), 9000))
        self.codes = dict(zip(map(str, codes), labels, strict=False))
        lines = [f"yes {code}: {labels[value]}" for code, value in self.codes.items()]
        refusal = f"no: refuse, as does {self._seconds:g} s of silence"
        self._text.append("\n".join(["Reply with one of these.", *lines, refusal]))


def code_in(text: str) -> str:
    """The code of a yes, if that is what `text` is."""
    return found[1] if (found := _YES.match(text)) else ""
