"""Syntax colours, one line at a time, so that no line waits for a later one."""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

from rich.segment import Segment

from generalist.render._lines import Line, Theme

# Lexers are regular expressions, and some are far worse than linear. Past these, text is plain.
_LONGEST_LINE = 400
_MOST_LINES = 2_000
_ROLES = {
    "Token.Comment.Preproc": "keyword",
    "Token.Comment": "muted",
    "Token.Keyword.Constant": "number",
    "Token.Keyword": "keyword",
    "Token.Operator.Word": "keyword",
    "Token.Literal.String": "string",
    "Token.Literal.Number": "number",
    "Token.Name.Function": "function",
    "Token.Name.Class": "function",
    "Token.Name.Decorator": "function",
    "Token.Name.Tag": "accent",
    "Token.Generic.Inserted": "success",
    "Token.Generic.Deleted": "error",
    "Token.Generic.Subheading": "accent",
    "Token.Generic.Heading": "accent",
    "Token.Generic.Prompt": "muted",
}
_SPANS_LINES = ("Token.Literal.String", "Token.Comment.Multiline")
# Suffixes that several lexers claim, or whose lexer is not worth loading.
_PREFERRED = {"": "", "text": "", "txt": "", "h": "c", "sql": "sql", "jsonc": "json"}


@dataclass(slots=True)
class Highlighter:
    """Colours successive lines. `language` is a name or a file suffix, and may be unknown."""

    language: str
    _opening: str = ""
    """The line that began a string or comment which is still open."""
    _count: int = 0

    def line(self, text: str, theme: Theme) -> Line:
        self._count += 1
        if not text:
            return []
        if len(text) > _LONGEST_LINE or self._count > _MOST_LINES or not self.language:
            return [Segment(text)]
        runs, self._opening = _lex(self.language.lower(), self._opening, text)
        return [Segment(part, getattr(theme, role) if role else None) for part, role in runs]


@lru_cache(maxsize=4096)
def _lex(language: str, opening: str, text: str) -> tuple[list[tuple[str, str]], str]:
    """The line's runs of (text, role), and the opening to read before the next line."""
    lexer = _lexer(language)
    if lexer is None:
        return [(text, "")], ""
    source = f"{opening}{text}\n"
    # Many lexers know a block comment only once it is closed.
    tokens = lexer.get_tokens_unprocessed(f"{source}*/\n" if "/*" in source else source)
    roles: list[str] = []
    still_open = False
    for _, kind, value in tokens:
        role, spans_lines = _role(kind)
        roles += [role] * len(value)
        if len(roles) >= len(source):
            still_open = spans_lines
            break
    runs = []
    start = 0
    for role, group in groupby(roles[len(opening) : len(source) - 1]):
        end = start + len(list(group))
        runs.append((text[start:end], role))
        start = end
    if start < len(text):
        runs.append((text[start:], ""))
    if not still_open:
        return runs, ""
    reopened = len(runs) > 1 and len(source) <= _LONGEST_LINE
    return runs, source if reopened or not opening else opening


@cache
def _role(kind: object) -> tuple[str, bool]:
    name = str(kind)
    role = next((role for start, role in _ROLES.items() if name.startswith(start)), "")
    return role, name.startswith(_SPANS_LINES)


@lru_cache(maxsize=128)
def _lexer(language: str) -> Any:
    from pygments.lexers import get_lexer_by_name  # type: ignore[import-untyped]

    # Asking pygments for a name that it lacks makes it load every installed plugin.
    name = _names().get(language)
    return get_lexer_by_name(name, startinline=True) if name else None


@cache
def _names() -> dict[str, str]:
    from pygments.lexers import get_all_lexers

    by_suffix: dict[str, str] = {}
    by_alias: dict[str, str] = {}
    for _, aliases, patterns, _ in get_all_lexers(plugins=False):
        for alias in aliases:
            by_alias[alias] = alias
        for pattern in patterns if aliases else ():
            by_suffix.setdefault(pattern.removeprefix("*."), aliases[0])
    return by_suffix | by_alias | _PREFERRED
