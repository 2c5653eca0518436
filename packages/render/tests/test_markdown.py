import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generalist.render import DARK, MarkdownBlock, MarkdownParts, MarkdownStream, ReasoningBlock

BITS = [
    *["\n", "\n", "\n\n", "\r\n", "\r", " ", "  ", "    ", "\t", "# ", "### ", "- ", "12. ", "> "],
    *["- [x] ", "*", "**", "_", "~~", "`", "\n```\n", "\n```py\n", "~~~", '"""', "---", "\\"],
    *["[", "](", ")", "|", "\n|a|b|\n|-|:-:|\n", "|1|2|\n", "|x|日本|\n" * 41, "&#13;", "<b>"],
    *["word", "日本語。", "❤️", "👩‍👩‍👧", "\u200d", "\ufe0f", "\u0301", "\x1b]0;x\x07", "\ud800"],
    *["\u2028", "some words " * 30, "x" * 2100, "https://a.b/c"],
]
markdown = st.lists(st.sampled_from(BITS) | st.text(max_size=4), max_size=25).map("".join)


def styles(text):
    lines = MarkdownBlock(text).lines(80, DARK)
    return {part.text.strip(): part.style for line in lines for part in line}


@settings(max_examples=300)
@given(markdown, st.integers(1, 90), st.lists(st.integers(1, 60), min_size=1), st.booleans())
def test_any_fragments_give_the_lines_of_the_whole(rows, text, width, sizes, reasoning):
    stream, lines, start = MarkdownStream(width, DARK, reasoning=reasoning), [], 0
    for size in [*sizes, *sizes, 700, 1700, len(text)]:
        stream.feed(text[start : start + size])
        start += size
        lines += stream.take()
        tail = stream.tail()
        rows(tail, width)
    whole = (ReasoningBlock if reasoning else MarkdownBlock)(text).lines(width, DARK)
    assert lines + stream.finish() == whole
    assert text.endswith("\r") or lines + tail == whole
    rows(whole, width)


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*BITS[:-2], "a line\n" * 60, "a line\n" * 600])).map("".join),
    st.integers(1, 90),
    st.lists(st.integers(1, 900)),
    st.booleans(),
)
def test_parts_laid_out_in_any_order_give_the_rows_of_the_whole(
    rows, text, width, sizes, reasoning
):
    cutter, start, text = MarkdownParts(reasoning=reasoning), 0, f"{text}."
    for size in [*sizes, len(text)]:
        cutter.feed(text[start : start + size])
        start += size
        parts = cutter.parts()
    last_first = [part.lines(width, DARK) for part in reversed(parts)]
    whole = (ReasoningBlock if reasoning else MarkdownBlock)(text).lines(width, DARK)
    assert rows([line for lines in last_first[::-1] for line in lines], width) == rows(whole, width)


@pytest.mark.parametrize("opening", ["", "```py\n", "|a|b|\n|-|-|\n", "> - "])
@pytest.mark.parametrize("repeated", ["Q", "Q Q", "Q\n", "|Q|Q|\n", "Q | Q\n", "`Q"])
def test_parts_stay_short_and_lose_nothing(show, opening, repeated):
    cutter, text = MarkdownParts(), opening + repeated * (30_000 // len(repeated))
    cutter.feed(text)
    parts = cutter.parts()
    assert all(part.text == text[part.start :][: len(part.text)] for part in parts)
    assert max(len(part.text) for part in parts) <= 20_000
    assert sum("".join(show(part)).count("Q") for part in parts) == text.count("Q")


@given(
    st.lists(st.sampled_from([*BITS[:22], "|", "[", "\n|-|-|\n", "Q", "Q Q "])).map("".join),
    st.integers(1, 60),
)
def test_no_letter_is_lost(show, text, width):
    assert "".join(show(MarkdownBlock(text), width)).count("Q") == text.count("Q")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n\none\ntwo\n\n\n\nthree\n\n", ["one", "two", "", "three"]),
        ("a\n# Big #\n## C#\n### Low", ["a", "", "Big", "━━━", "", "C#", "──", "", "Low"]),
        ("- a\n  - b\n- [ ] c\n- [x] d\n\n9) e", ["• a", "  ◦ b", "☐ c", "☑ d", "", "9) e"]),
        ("1. " + "word " * 9, ["1. " + "word " * 6 + "word", "   word word"]),
        ("> a\n>\n> > b\n\nc", ["│ a", "│", "│ │ b", "", "c"]),
        ("* * *", ["─" * 40]),
        ("```py\n\tx = '**'\n\n```\nb", ["╭─ py", "    x = '**'", "", "╰─", "", "b"]),
        ("````\n```\n````", ["╭─", "```", "╰─"]),
        ("- a\n  ```\n  b\nc\n  ```", ["• a", "  ╭─", "  b", "  c", "  ╰─"]),
        ("    *code*", ["    *code*"]),
        ("[a](http://b/(c)) [d](d)", ["a (http://b/(c)) d"]),
        (r"\*a\* &lt; `` ` `` `\*`", [r"*a* < ` \*"]),
        ("a\x1b[2J\r\nb", ["a␛[2J", "b"]),
        ("あ" * 20 + "。", ["あ" * 19, "あ。"]),
        ("a|b\n-|-:\n日本|1\nx|2|3", ["a       b", "────  ───", "日本    1", "x     2|3"]),
        ("| a |\n|---|\n| `x\\|y` |", ["a", "───", "x|y"]),
    ],
)
def test_how_it_looks(show, text, expected):
    assert show(MarkdownBlock(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        *["<think>a</think> <br>", "[bold red]a[/]", "2*3*4 and 2**3**4", "snake_case_name"],
        *["__init__.py", "table[key](x)", "**open", "a * b * c", "ls | wc", "~/a ~/b", "#tag"],
    ],
)
def test_what_is_not_markdown_stays_as_written(show, text):
    assert show(MarkdownBlock(text)) == [text]


def test_emphasis_nests():
    seen = styles("**bold *both*** ~~gone~~ `code` plain **「強」**い")
    assert (seen["bold"].bold, seen["bold"].italic) == (True, None)
    assert (seen["both"].bold, seen["both"].italic) == (True, True)
    assert seen["gone"].strike
    assert seen["「強」"].bold
    assert (seen["code"], seen["plain"]) == (DARK.accent, None)


def test_emphasis_survives_anywhere_in_a_long_line(show):
    text = "some **bold words here** and [a link](http://b) " * 300
    assert not {"*", "["} & set("".join(show(MarkdownBlock(text))))


def test_strings_and_comments_keep_their_colour_across_lines():
    python = styles('```python\nx = """\nif inside\n"""\nreturn\n```')
    assert (python["if inside"], python["return"]) == (DARK.string, DARK.keyword)
    script = styles("```js\n/* a\nif inside\n*/\nreturn\n```")
    assert (script["if inside"], script["return"]) == (DARK.muted, DARK.keyword)


@pytest.mark.parametrize(
    ("opening", "repeated"),
    [
        ("```python\n", "x = 1\n"),
        ("```python\n", "x=1;"),
        ("|a|b|\n|-|-|\n", "|1|2|\n"),
        *[("", text) for text in ["- item\n", "word ", "x", "*a ", "[", "` ``", "\u0301", "> "]],
    ],
)
def test_the_tail_stays_small(rows, opening, repeated):
    stream = MarkdownStream(80, DARK)
    stream.feed(opening)
    for _ in range(10):
        stream.feed(repeated * (5000 // len(repeated)))
        stream.take()
        tail = rows(stream.tail(), 80)
        assert sum(map(len, tail)) < 8000


def test_a_paragraph_is_final_before_it_ends():
    stream = MarkdownStream(40, DARK)
    stream.feed("word " * 200)
    assert len(stream.take()) > 2 * len(stream.tail())


def test_a_split_crlf_is_one_line_end(rows):
    stream = MarkdownStream(40, DARK)
    stream.feed("a\r")
    assert rows(stream.take() + stream.tail(), 40) == ["a"]
    stream.feed("\nb")
    assert rows(stream.finish(), 40) == ["a", "b"]


@given(markdown, markdown, st.integers(1, 60))
def test_later_lines_fit_a_new_width(rows, before, after, width):
    stream = MarkdownStream(80, DARK)
    stream.feed(before)
    stream.take()
    stream.resize(width)
    stream.feed(after)
    rows(stream.finish(), width)
