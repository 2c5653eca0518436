"""Properties of the text that goes into and out of a chat."""

from email.message import EmailMessage

from hypothesis import given
from hypothesis import strategies as st

from generalist.gateway._autonomous.todo import TodoList
from generalist.gateway._channels.mail import new_text
from generalist.gateway._chats.outbox import split


def pieces(*choices):
    return st.lists(st.sampled_from(choices), max_size=60).map("".join)


@given(pieces("a", "word ", "\n", "\n\n", "&", "😀", " " * 9), st.integers(5, 40))
def test_splitting_keeps_every_word_within_the_limit(text, limit):
    def size(part):
        return len(part) + 4 * part.count("&") + part.count("😀")

    parts = list(split(text, limit, size))
    assert all(part.strip() and size(part) <= limit for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())


def read(text):
    mail = EmailMessage()
    mail.set_content(text)
    return new_text(mail, "agent@example.com")


OWN_WORDS = pieces("text", "\n", "> an error\n", "on line 42:\n", "--\n", "From: Bob\n")
QUOTATIONS = st.sampled_from(
    [
        "",
        "On 1 May, Agent <Agent@example.com> wrote:\n> yes 9999",
        "On 1 May at noon,\nagent@example.com wrote:\n\n> yes 9999\n\n-- \nOwner",
        "-----Original Message-----\nFrom: agent@example.com\nSent: 1 May\n\nyes 9999",
    ]
)


@given(OWN_WORDS, QUOTATIONS)
def test_a_mail_keeps_all_but_its_quotation_of_ours(text, quotation):
    assert read(f"first\n{text}\nlast\n\n{quotation}") == f"first\n{text}\nlast"


def test_a_command_in_a_mail_ends_before_the_footer():
    assert read("/stop\n\nSent from my phone") == "/stop"


@given(pieces("- a\n", "- [ ] b\n", "  - [ ] c\n", "1. d\n", "## Done\n", "```\n", "text\n", "\n"))
def test_ticking_and_noting_items_changes_no_other(text):
    todo = TodoList(text)
    for number, item in enumerate(todo.items):
        item.note = "why" * (number % 2)
        if number % 3 == 0:
            todo.tick(item)
    again = TodoList(str(todo))
    assert [(i.title, i.is_done) for i in again.items] == [(i.title, i.is_done) for i in todo.items]
