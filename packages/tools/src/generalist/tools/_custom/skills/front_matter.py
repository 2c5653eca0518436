"""The YAML at the top of a Markdown file, read as leniently as other agents read it.

Much of what is published is not valid YAML, so each key is read by itself and only when it is
wanted. A fault in one spoils no other, and only escapes cost the import of PyYAML.
"""

import re
import textwrap
from contextlib import suppress

_OPENING = re.compile(r"\s*---+[ \t]*(?:\n|\Z)")
_CLOSING = re.compile(r"^(?:---+|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""^["']?([\w-]+)["']?[^\S\n]*:(?!//)""", re.MULTILINE)
_COMMENT_LINE = re.compile(r"^#.*", re.MULTILINE)
_UNINDENTED = re.compile(r"\n(?=\S)")
_BLOCK_MARK = re.compile(r"[>|][-+\d]*(?:[ \t]+#.*)?(?=\s|\Z)")
_LONGEST_VALUE = 16_384


class FrontMatter:
    """Raises `ValueError` if it is opened and never closed. A file need not have any."""

    def __init__(self, text: str) -> None:
        head = ""
        if opening := _OPENING.match(text):
            if closing := _CLOSING.search(text, opening.end()):
                head = text[opening.end() : closing.start()]
                text = text[closing.end() :]
            elif _KEY.match(text, opening.end()):
                raise ValueError("its front matter has no end. Put a line of --- after it")
        _, *parts = _KEY.split(_COMMENT_LINE.sub("", textwrap.dedent(head)))
        keys = (key.lower().replace("_", "-") for key in parts[::2])
        self._values = dict(zip(keys, parts[1::2], strict=True))
        # With no key between them, the two lines were only rules in the Markdown.
        self.body = (text if self._values else head + text).strip()

    def text(self, key: str) -> str:
        """The value on one line, or "" if there is none."""
        return _one_line(self._values.get(key, ""))

    def word(self, key: str) -> str:
        """A short value, less any comment. In a sentence, `#` is more often meant as text."""
        value = _UNINDENTED.split(self._values.get(key, ""), maxsplit=1)[0]
        return f" {_one_line(value)}".partition(" #")[0].strip()

    def is_true(self, key: str) -> bool:
        return self.word(key).lower() in ("true", "yes", "on", "1")


def _one_line(source: str) -> str:
    value = source.strip()[:_LONGEST_VALUE]
    if mark := _BLOCK_MARK.match(value):
        value = value[mark.end() :]
    elif value.startswith(("'", '"')):
        value = _unquoted(value)
    elif value in ("~", "null"):
        return ""
    return " ".join(value.split())


def _unquoted(source: str) -> str:
    quote = source[0]
    inside = source[1:-1]
    is_closed = len(source) > 1 and source.endswith(quote)
    if not is_closed or quote in inside or "\\" in inside:
        import yaml

        with suppress(yaml.YAMLError, ValueError, OverflowError, RecursionError):
            if isinstance(value := yaml.load(source, yaml.BaseLoader), str):
                # As in JSON, an emoji may have been written as two escapes.
                return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return inside if is_closed else source
