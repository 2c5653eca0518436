import codecs

import pytest

from generalist.core import ProviderError

TEXT = "café 日本\r\nsecond\r\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + TEXT.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.rstrip().encode("utf-32"),
    ],
    ids=["utf-8", "utf-8 with a mark", "utf-16-le", "utf-16-be", "utf-32"],
)
async def test_encodings(new_session, through_files, data):
    async with new_session() as session:
        outcome, _ = await through_files(session, data)
    assert (outcome, session.prompts) == ("done", ["café 日本", "second"])


async def test_a_line_in_a_legacy_encoding(new_session, through_files):
    async with new_session() as session:
        await through_files(session, "un café\n".encode("cp1252"))
    assert session.prompts == ["un café"]


@pytest.mark.parametrize(
    ("data", "problem"),
    [(b"a\0b\nnever\n", "The input is binary"), (b"x" * 16_100_000, "over 16 MB")],
    ids=["binary", "too long"],
)
async def test_input_that_is_not_lines_of_text(new_session, through_files, data, problem):
    async with new_session() as session:
        outcome, printed = await through_files(session, b"fine\n" + data)
    assert (outcome, session.prompts) == ("failed", ["fine"])
    assert problem in printed


async def test_the_prompt_comes_before_the_input_and_a_failure_counts(new_session, through_files):
    async with new_session(ProviderError("No such model.")) as session:
        outcome, printed = await through_files(session, b"second\n", prompt="first")
    assert outcome == "failed"
    assert printed.index("No such model.") < printed.index("Noted.")


async def test_what_needs_a_screen_is_printed_instead(new_session, through_files):
    async with new_session("The answer.") as session:
        _, printed = await through_files(session, b"go\n/copy\n/copy select\n/search\n")
    assert printed.count("The answer.") == 2
    for text in ("There is no clipboard", "The mouse is your terminal's", "/search QUERY"):
        assert text in printed


async def test_a_resumed_conversation_is_printed_once(new_session, through_files):
    async with new_session("Remembered.") as session:
        await session.run("first")
        _, printed = await through_files(session, b"")
    assert printed.count("Remembered.") == 1
