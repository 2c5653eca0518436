"""Which question the live prompt shows, and when."""

from collections.abc import Callable
from dataclasses import replace

from generalist import core
from generalist.core import Notice, TextAsked
from generalist.core._internal import Question, SessionsShown
from generalist.render._internal import (
    SECRET_TOO_LATE,
    terminal_size,
)
from generalist.repl import _terminal as _terminal
from generalist.repl._live.questions import QuestionPrompt
from generalist.repl._live.review import ReviewPane
from generalist.repl._transcript import ScrollbackTranscript


class QuestionFlow:
    """Opens and closes the session's questions, which wait while something else has their place.

    `give_back` takes the text of an answer that came too late.
    """

    def __init__(
        self,
        connection: core.Connection,
        questions: QuestionPrompt,
        review: ReviewPane,
        transcript: ScrollbackTranscript,
        give_back: Callable[[str], None],
    ) -> None:
        self._connection = connection
        self._questions = questions
        self._review = review
        self._transcript = transcript
        self._give_back = give_back
        self._printed_question = ""

    def forget_printed(self) -> None:
        """The call that asked has finished, so the same words would be a new question."""
        self._printed_question = ""

    @property
    def is_covered(self) -> bool:
        """Whether a screen of this terminal's own has the place of the session's questions."""
        return self._review.is_open or self._questions.is_own

    def open(self, question: Question) -> None:
        if self.is_covered:
            return
        if not isinstance(question, core.PermissionAsked):
            question = replace(question, title=self._title_for(question.title))
        self._questions.open(question)

    def close(self) -> None:
        """Another terminal may have answered while the user was still typing."""
        if self._questions.secret:
            rest = TextAsked(0, SECRET_TOO_LATE, secret=True)
            self._questions.offer(rest, self._drop_secret)
            return
        unsent = self._questions.unsent_text
        self._questions.close()
        if unsent.strip():
            self._give_back(unsent)

    def _drop_secret(self, _: str | None) -> None:
        self._transcript.notify(Notice("What you typed was dropped."))
        self.uncover()

    def offer_sessions(self, sessions: SessionsShown) -> None:
        def chosen(id: str | None) -> None:
            if id and id != sessions.current:
                self._connection.send(core.Submit(f"/sessions {id}"))
            self.uncover()

        self._questions.offer(core.ChoiceAsked(0, sessions.title, sessions.options), chosen)

    def uncover(self) -> None:
        question = self._connection.state.question
        if question and not self._questions.question:
            if isinstance(question, core.PermissionAsked):
                self._transcript.feed(question)
            self.open(question)

    def _title_for(self, question: str) -> str:
        """Print a long question, since the rows that are redrawn cannot scroll. Returns a title."""
        if "\n" not in question and len(question) <= 2 * terminal_size().columns:
            return question
        if question != self._printed_question:  # it comes again after "Something else"
            self._transcript.feed(core.TextShown("Question", question))
        self._printed_question = question
        return "Your answer"
