"""Properties of the text that goes into and out of a chat."""

from email.message import EmailMessage

from hypothesis import given
from hypothesis import strategies as st

from generalist.gateway._autonomous.todo import TodoList
from generalist.gateway._channels.mail import new_text
from generalist.gateway._chats.splitting import split


def pieces(*choices):
    return st.lists(st.sampled_from(choices), max_size=60).map("".join)


@given(pieces("a", "word ", "\n", "\n\n", "&", "😀", " " * 9), st.integers(5, 40))
def test_splitting_keeps_every_word_within_the_limit(text, limit):
    def size(part):
        return len(part) + 4 * part.count("&") + part.count("😀")

    parts = list(split(text, limit, size))
    assert all(part.strip() and size(part) <= limit for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())


@given(pieces("text", "\n", "> yes 1234\n", "On 1 May:", " "))
def test_the_quotation_that_ends_a_mail_is_never_read(text):
    mail = EmailMessage()
    mail.set_content(f"first\n{text}\n> yes 9999\n")
    assert new_text(mail).startswith("first")
    assert "9999" not in new_text(mail)


@given(pieces("- a\n", "- [ ] b\n", "  - [ ] c\n", "1. d\n", "## Done\n", "```\n", "text\n", "\n"))
def test_ticking_and_noting_items_changes_no_other(text):
    todo = TodoList(text)
    for number, item in enumerate(todo.items):
        item.note = "why" * (number % 2)
        if number % 3 == 0:
            todo.tick(item)
    again = TodoList(str(todo))
    assert [(i.title, i.is_done) for i in again.items] == [(i.title, i.is_done) for i in todo.items]
