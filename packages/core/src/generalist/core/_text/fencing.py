"""Putting text in a Markdown fence that it cannot close."""

import re


def in_fence(text: str, language: str) -> str:
    """A Markdown code block that holds `text` whole."""
    fence = "`" * max((len(run) + 1 for run in re.findall(r"`{3,}", text)), default=3)
    return f"{fence}{language}\n{text}\n{fence}"
