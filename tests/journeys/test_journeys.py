"""The same journey leaves the same journal, whichever front end it goes through.

Starting the program is most of the cost, so each journey covers several things.
"""

import pytest

from generalist.conformance import Call, Failure, Reply

VARYING = {"created", "id", "call_id", "before", "after"}


def normalised(value, seen):
    """Number the times, ids and snapshot hashes, so that equal ones stay equal."""
    if isinstance(value, list):
        return [normalised(item, seen) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: seen.setdefault(item, len(seen)) if key in VARYING and item else normalised(item, seen)
        for key, item in value.items()
    }


@pytest.fixture
def the_journal(journals):
    def the_journal(script, journey):
        found = {name: normalised(each, {}) for name, each in journals(script, journey).items()}
        assert found["LineMode"] == found["Run"]
        assert found["Dashboard"] == found["Run"]
        return found["Run"]

    return the_journal


def python(code):
    return Reply("", [Call("python", {"code": code})])


def story(journal):
    """What was said, and how each call ended."""
    told = []
    for entry in journal[1:]:
        if entry["type"] == "user" and entry["author"] == "user":
            told.append(entry["text"])
        elif entry["type"] == "assistant":
            told += [block["text"] for block in entry["content"] if block["type"] == "text"]
        elif entry["type"] == "tool_result":
            told.append(entry["outcome"])
    return told


def test_an_attached_file_a_retry_and_going_on_with_continue(the_journal):
    def journey(user):
        (user.project / "list.txt").write_text("eggs and flour\n")
        user.say("Read @list.txt to me")
        user.see("Pancakes.")
        user.come_back()
        user.say("How many?")
        user.see("Fourteen.")

    busy = Failure(503, "Busy", {"retry-after": "0"})
    journal = the_journal([busy, "Pancakes.", "Fourteen."], journey)
    assert story(journal) == ["Read @list.txt to me", "Pancakes.", "How many?", "Fourteen."]
    assert "eggs and flour" in str(journal)


def test_a_script_that_fails_one_that_is_allowed_and_one_that_is_denied(the_journal):
    def journey(user):
        user.say("Make two files")
        user.answer("y", about="84 / 0")
        user.answer("y", about="open('first', 'w')")
        user.answer("n", about="open('second', 'w')")
        user.see("denied")
        assert [path.name for path in user.project.iterdir()] == ["first"]

    scripts = ["84 / 0", "open('first', 'w').close()", "open('second', 'w').close()"]
    journal = the_journal([python(code) for code in scripts], journey)
    assert story(journal) == ["Make two files", "error", "ok", "denied"]


def test_an_interrupt(the_journal):
    def journey(user):
        user.allow_always("python")
        user.say("Take your time")
        user.wait_for_file("begun")
        user.interrupt()

    script = [python("import time; open('begun', 'w').close(); time.sleep(60)")]
    assert story(the_journal(script, journey)) == ["Take your time", "interrupted"]
